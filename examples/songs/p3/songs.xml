<songs xmlns:axml="urn:axml:1">
  <song><title>L'Aigle noir</title><singer>Barbara</singer><year>1970</year></song>
  <song><title>Les Vieux</title><singer>Brel</singer><year>1963</year></song>
  <song><title>Padam padam</title><singer>Piaf</singer><year>1951</year></song>
  <axml:call service="songs@p1"/>
</songs>
