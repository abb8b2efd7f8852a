<hit href="/summary/Cougar.xml"/>
