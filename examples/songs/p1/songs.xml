<songs xmlns:axml="urn:axml:1">
  <song><title>Ne me quitte pas</title><singer>Brel</singer><year>1959</year></song>
  <song><title>La Foule</title><singer>Piaf</singer><year>1957</year></song>
  <song><title>Göttingen</title><singer>Barbara</singer><year>1964</year></song>
  <axml:call service="songs@p2"/>
</songs>
