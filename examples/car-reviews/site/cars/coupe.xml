<cars>
  <car maker="Oldsmobile" model="Alero"/>
  <car maker="Dodge" model="Stratus"/>
  <car maker="Mercury" model="Cougar"/>
  <car maker="Honda" model="Prelude"/>
</cars>
