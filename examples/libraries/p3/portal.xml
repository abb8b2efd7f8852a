<portal xmlns:axml="urn:axml:1">
  <author name="Jules Verne">
    <axml:call service="find@p1"><axml:param name="author" select="../@name"/></axml:call>
    <axml:call service="find@p2"><axml:param name="author" select="../@name"/></axml:call>
  </author>
  <author name="Mary Shelley">
    <axml:call service="find@p1"><axml:param name="author" select="../@name"/></axml:call>
    <axml:call service="find@p2"><axml:param name="author" select="../@name"/></axml:call>
  </author>
</portal>
