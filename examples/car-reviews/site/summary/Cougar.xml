<summary href="/full/Cougar.xml"/>
