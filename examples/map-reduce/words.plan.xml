<!-- axml run words.plan.xml

     p1 and p2 split their logs into words. Equal words go to the same one of p3 and p4, which
     hold no logs. The asking peer receives only the words that occur more than once. -->
<plan xmlns="urn:axml:1">
  <node id="map1" peer="p1">
    <query>doc("log.xml")//entry ! tokenize(lower-case(.))</query>
    <send channel="words" mode="partition"/>
  </node>
  <node id="map2" peer="p2">
    <query>doc("log.xml")//entry ! tokenize(lower-case(.))</query>
    <send channel="words" mode="partition"/>
  </node>
  <node id="reduce1" peer="p3">
    <query>
      for $word in axml:receive("words")[not(. = doc("ignore.xml")//word)]
      group by $key := $word
      where count($word) > 1
      return [$key, count($word)]
    </query>
    <send channel="counts"/>
  </node>
  <node id="reduce2" peer="p4">
    <query>
      for $word in axml:receive("words")[not(. = doc("ignore.xml")//word)]
      group by $key := $word
      where count($word) > 1
      return [$key, count($word)]
    </query>
    <send channel="counts"/>
  </node>
  <node id="answer">
    <query>
      for $row in axml:receive("counts")
      order by $row(2) descending, $row(1)
      return $row(1) || " " || $row(2)
    </query>
  </node>
</plan>
