<hit href="/summary/Prelude.xml"/>
