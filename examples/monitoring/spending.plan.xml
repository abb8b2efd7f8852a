<!-- axml watch -f spending.plan.xml

     The tills of p1 and p2 post sales to the input channel `sales`. Each customer's sales go to
     the same one of p3 and p4, which adds them up. The answer is who has spent over 100 in
     the last ten minutes, counting at most 1,000 sales of each shop. -->
<plan xmlns="urn:axml:1">
  <node id="till1" peer="p1">
    <input channel="sales" within="10m" keep="1000"/>
    <query>axml:receive("sales") ! [string(@customer), xs:decimal(@total)]</query>
    <send channel="amounts" mode="partition"/>
  </node>
  <node id="till2" peer="p2">
    <input channel="sales" within="10m" keep="1000"/>
    <query>axml:receive("sales") ! [string(@customer), xs:decimal(@total)]</query>
    <send channel="amounts" mode="partition"/>
  </node>
  <node id="sum1" peer="p3">
    <query>
      for $sale in axml:receive("amounts")
      let $amount := $sale(2)
      group by $customer := $sale(1)
      return [$customer, sum($amount)]
    </query>
    <send channel="totals"/>
  </node>
  <node id="sum2" peer="p4">
    <query>
      for $sale in axml:receive("amounts")
      let $amount := $sale(2)
      group by $customer := $sale(1)
      return [$customer, sum($amount)]
    </query>
    <send channel="totals"/>
  </node>
  <node id="answer">
    <query>axml:receive("totals")[?2 > 100] ! (?1 || " has spent " || ?2)</query>
  </node>
</plan>
