declare variable $author external;

for $book in doc("catalogue.xml")/catalogue/book[author = $author]
return <holding library="Town" id="{$book/@id}" copies="{$book/@copies}">{string($book/title)}</holding>
