(: The orders, at any shop, that are over their customer's limit. README.md publishes them as a feed. :)
for $order in collection("orders.xml@*")/orders/order, $limit in doc("limits.xml@p4")//limit
where $order/@customer = $limit/@customer and number($order/@total) > number($limit/@most)
return <alert order="{$order/@id}">{
  $order/@customer || " ordered " || $order/@total || ", over the limit of " || $limit/@most
}</alert>
