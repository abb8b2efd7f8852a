<order id="1" state="placed" xmlns:axml="urn:axml:1">
  <item>Bicycle</item>
  <amount>420</amount>
  <axml:process start="placed" end="archived declined">
    <axml:invariant test="amount > 0"/>
    <axml:transition from="placed" to="submitted" move="p2"/>
    <axml:transition from="submitted" to="rated" service="rate@p2">
      <axml:param name="amount" select="string(amount)"/>
    </axml:transition>
    <axml:transition from="rated" to="declined" when="credit = 'refused'" move="p6"/>
    <axml:transition from="rated" to="approved" when="credit = 'granted'" move="p3"/>
    <axml:transition from="approved" to="built" move="p4"/>
    <axml:transition from="built" to="packed" move="p5"/>
    <axml:transition from="packed" to="archived" effect="charge@p2" move="p6">
      <axml:param name="order" select="@id"/>
      <axml:param name="amount" select="string(amount)"/>
    </axml:transition>
  </axml:process>
</order>
