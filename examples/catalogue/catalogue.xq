(: One author's books in a harvested repository, a SQL table and another peer's MARCXML. :)
declare namespace dc = "http://purl.org/dc/elements/1.1/";
declare namespace marc = "http://www.loc.gov/MARC21/slim";
declare variable $author external := "Verne, Jules";

declare function local:field($record as element(marc:record), $tag as xs:string, $code as xs:string) {
  string($record/marc:datafield[@tag = $tag]/marc:subfield[@code = $code])
};

for $book in (
  doc("archive")/harvest/record/*[dc:creator = $author] ! <book from="archive" year="{ dc:date }">{ data(dc:title) }</book>,
  doc("sql:shop/books")//row[author = $author] ! <book from="shop" year="{ year }">{ data(title) }</book>,
  doc("marc.xml@library")//marc:record[local:field(., "100", "a") = $author]
    ! <book from="library" year="{ local:field(., "260", "c") }">{ local:field(., "245", "a") }</book>
)
order by $book/@year
return $book
