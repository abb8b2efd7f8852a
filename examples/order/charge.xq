declare variable $order external;
declare variable $amount as xs:decimal external;
insert node <charge order="{ $order }">{ $amount }</charge> into doc("ledger.xml")/ledger
