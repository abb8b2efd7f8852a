<summary href="/full/Prelude.xml"/>
