<log>
  <entry>The pump stopped and the alarm rang</entry>
  <entry>The valve leaked</entry>
</log>
