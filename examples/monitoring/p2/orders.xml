<orders>
  <order id="b1" customer="bo" total="80"/>
  <order id="b2" customer="cy" total="1500"/>
</orders>
