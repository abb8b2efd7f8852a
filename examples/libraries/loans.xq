(: A join across two peers: what the town lacks and the university can lend. :)
declare namespace dc = "http://purl.org/dc/elements/1.1/";

for $book in doc("catalogue.xml@p1")//book[@copies = 0]
for $record in doc("records.xml@p2")//record[@shelved > 0]
where $book/@id = $record/dc:identifier
return $book/title || ": " || $record/@shelved || " at the university"
