(: `axml explain -f totals.xq --format xml` prints a plan to start editing from. :)
for $part in doc("parts.xml@p1")//part, $order in collection("orders.xml@*")//order
where $order/@part = $part/@code
group by $name := string($part)
order by $name
return $name || " " || sum($order/@quantity)
