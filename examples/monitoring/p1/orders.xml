<orders>
  <order id="a1" customer="ada" total="300"/>
  <order id="a2" customer="ada" total="1200"/>
</orders>
