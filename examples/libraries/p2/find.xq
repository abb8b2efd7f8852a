declare namespace dc = "http://purl.org/dc/elements/1.1/";
declare variable $author external;

for $record in doc("records.xml")/records/record[dc:creator = $author]
return <holding library="University" id="{$record/dc:identifier}" copies="{$record/@shelved}">{
  string($record/dc:title)
}</holding>
