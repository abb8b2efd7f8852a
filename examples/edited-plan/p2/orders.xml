<orders>
  <order part="B7" quantity="40"/>
  <order part="W5" quantity="15"/>
  <order part="B7" quantity="10"/>
</orders>
