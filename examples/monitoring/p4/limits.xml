<limits>
  <limit customer="ada" most="1000"/>
  <limit customer="bo" most="500"/>
  <limit customer="cy" most="2000"/>
</limits>
