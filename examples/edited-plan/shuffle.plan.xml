<!-- totals.xq as a shuffle: both sides are partitioned by part, and each peer joins its share. -->
<plan xmlns="urn:axml:1">
  <node id="parts" peer="p1">
    <query>doc("parts.xml")//part ! [string(@code), string(.)]</query>
    <send channel="parts" mode="partition"/>
  </node>
  <node id="orders2" peer="p2">
    <query>doc("orders.xml")//order ! [string(@part), number(@quantity)]</query>
    <send channel="orders" mode="partition"/>
  </node>
  <node id="orders3" peer="p3">
    <query>doc("orders.xml")//order ! [string(@part), number(@quantity)]</query>
    <send channel="orders" mode="partition"/>
  </node>
  <node id="join2" peer="p2">
    <query>
      for $part in axml:receive("parts"),
          $order in axml:receive("orders")
      where $order(1) = $part(1)
      return [$part(2), $order(2)]
    </query>
    <send channel="joined"/>
  </node>
  <node id="join3" peer="p3">
    <query>
      for $part in axml:receive("parts"),
          $order in axml:receive("orders")
      where $order(1) = $part(1)
      return [$part(2), $order(2)]
    </query>
    <send channel="joined"/>
  </node>
  <node id="answer">
    <query>
      for $row in axml:receive("joined")
      group by $name := $row(1)
      order by $name
      return $name || " " || sum($row?2)
    </query>
  </node>
</plan>
