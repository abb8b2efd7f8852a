<gazette xmlns:axml="urn:axml:1">
  <headline>The river is back in its bed</headline>
  <axml:call service="temperature@p2"><axml:param name="town">Namur</axml:param></axml:call>
  <axml:call service="events@p2"/>
</gazette>
