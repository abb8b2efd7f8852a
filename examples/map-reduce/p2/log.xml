<log>
  <entry>A new pump arrived</entry>
  <entry>The alarm rang and the pump restarted</entry>
</log>
