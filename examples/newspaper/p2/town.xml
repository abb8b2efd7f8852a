<town name="Namur" degrees="9">
  <concert>Brass on the bridge</concert>
  <market>Cheese and honey</market>
</town>
