<hit href="/summary/Stratus.xml"/>
