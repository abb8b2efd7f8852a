<orders>
  <order id="c1" customer="bo" total="450"/>
</orders>
