(: The songs of one singer, wherever they are stored. :)
for $song in doc("songs.xml@p1")/songs/song[singer = "Brel"]
order by $song/year
return $song/year || " " || $song/title
