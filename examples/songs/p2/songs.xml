<songs xmlns:axml="urn:axml:1">
  <song><title>Vesoul</title><singer>Brel</singer><year>1968</year></song>
  <song><title>Le Gorille</title><singer>Brassens</singer><year>1952</year></song>
  <axml:call service="songs@p3"/>
</songs>
