<!-- shuffle.plan.xml, edited: the few parts go to every peer, and the orders stay where they are. -->
<plan xmlns="urn:axml:1">
  <node id="parts" peer="p1">
    <query>doc("parts.xml")//part ! [string(@code), string(.)]</query>
    <send channel="parts" mode="broadcast"/>
  </node>
  <node id="join2" peer="p2">
    <query>
      for $part in axml:receive("parts"),
          $order in doc("orders.xml")//order ! [string(@part), number(@quantity)]
      where $order(1) = $part(1)
      return [$part(2), $order(2)]
    </query>
    <send channel="joined"/>
  </node>
  <node id="join3" peer="p3">
    <query>
      for $part in axml:receive("parts"),
          $order in doc("orders.xml")//order ! [string(@part), number(@quantity)]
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
