<summary href="/full/Stratus.xml"/>
