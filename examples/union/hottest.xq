(: The same union, written as a collection. :)
for $reading in collection("readings.xml@*")//reading
group by $day := string($reading/@day)
return $day || " " || max($reading/@high)
