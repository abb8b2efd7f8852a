(: Thirteen requests for three cars, in a chain four deep: the list, a search, a summary, the review. :)
declare variable $site external := "http://localhost:9000";
declare variable $class external := "coupe";

declare function local:page($kind as xs:string, $name as xs:string) as element() {
  axml:http(string-join(($site, $kind, encode-for-uri($name) || ".xml"), "/"))/*
};

for $model in local:page("cars", $class)/car[@maker != "Oldsmobile"]/@model
let $stars := local:page("safety", $model)/@stars
let $summary := axml:http($site || local:page("find", $model)/@href)/summary
return <car>{ $model, $stars, string(axml:http($site || $summary/@href)) }</car>
