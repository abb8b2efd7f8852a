(: Each peer runs the selection on its own readings, and sends only what passes. :)
(doc("readings.xml@p1"), doc("readings.xml@p2"))/readings/reading[@high > 30]
