<orders>
  <order part="N2" quantity="25"/>
  <order part="B7" quantity="5"/>
</orders>
