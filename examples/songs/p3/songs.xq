doc("songs.xml")/songs/song
