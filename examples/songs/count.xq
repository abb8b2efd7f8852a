(: The calls go round in a circle, and still each list holds each song once. :)
for $list in collection("songs.xml@*")
return count($list/songs/song)
