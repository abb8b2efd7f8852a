(: Keeps a document in step with an OAI-PMH repository, or with RSS and Atom feeds.
   Each call is one update, and the document itself says where the next one goes on. :)
module namespace harvest = "urn:axml:harvest";

declare namespace oai = "http://www.openarchives.org/OAI/2.0/";
declare namespace atom = "http://www.w3.org/2005/Atom";
declare namespace rss = "http://purl.org/rss/1.0/";
declare namespace rdf = "http://www.w3.org/1999/02/22-rdf-syntax-ns#";

declare %private variable $harvest:failed := xs:QName("axml:harvest");

declare %private function harvest:get($source as element(source), $params as map(*)) as element()? {
  let $options := ($source/@secret ! map { "axml:secret": string() }, map { "axml:format": "xml" })
  return axml:http($source/@url, map:merge(($params, $options)))/*
};

(: The last record of each identifier replaces the stored one. One marked deleted removes it. :)
declare %private %updating function harvest:merge($home as element(harvest), $records as element(record)*) {
  for $versions in $records
  group by $id := string($versions/@id)
  let $new := $versions[last()]
  let $old := $home/record[@id = $id]
  return
    if ($new/@deleted) then delete nodes $old
    else if (empty($old)) then insert node $new as last into $home
    else if (deep-equal($old, $new)) then ()
    else replace node $old with $new
};

(: Fetches and stores the next page. While more remain, the document has a `progress` element.
   A token that has expired starts the list again if $may-restart, and is an error otherwise. :)
declare %updating function harvest:oai($home as element(harvest), $may-restart as xs:boolean) {
  let $source := $home/source
  let $progress := $home/progress
  let $reply := harvest:get($source, map:merge((
    map { "verb": "ListRecords" },
    if ($progress) then map { "resumptionToken": string($progress/@token) }
    else map { "metadataPrefix": data($source/@prefix), "set": data($source/@set), "from": data($home/@from) }
  )))
  let $errors := $reply/oai:error[@code != "noRecordsMatch"]
  let $list := $reply/oai:ListRecords
  let $token := normalize-space($list/oai:resumptionToken)
  (: Some servers keep their place themselves, and give one token throughout. :)
  let $page := string-join(($token, $list/oai:record[1]/oai:header/oai:identifier), " ")
  (: Every repository accepts whole days. The server's clock is the one that dates its records. :)
  let $started := string(($progress/@started, substring(normalize-space($reply/oai:responseDate), 1, 10))[1])
  return
    if ($may-restart and $progress and $errors/@code = "badResumptionToken") then replace node $progress with <restart/>
    else if ($errors) then
      error($harvest:failed, "the repository says " || string-join($errors ! (@code || ": " || normalize-space()), "; "))
    else if (not($reply/self::oai:OAI-PMH/(oai:ListRecords | oai:error)) or not($started castable as xs:date)) then
      error($harvest:failed, "the reply is not an OAI-PMH list of records")
    else if ($list/oai:record[not(normalize-space(oai:header/oai:identifier))]) then
      error($harvest:failed, "a record has no identifier")
    else if ($token and $progress/page[@seen = $page]) then
      error($harvest:failed, "the resumption tokens go round in a loop, at " || $token)
    else (
      harvest:merge($home, for $record in $list/oai:record, $header in $record/oai:header return
        <record id="{ normalize-space($header/oai:identifier) }" date="{ normalize-space($header/oai:datestamp) }">{
          if ($header/@status = "deleted") then attribute deleted { "" } else $record/oai:metadata/*
        }</record>
      ),
      delete nodes $home/restart,
      if (not($token)) then (delete nodes ($progress, $home/@from), insert node attribute from { $started } into $home)
      else if ($progress) then (
        replace value of node $progress/@token with $token,
        insert node <page seen="{ $page }"/> as last into $progress
      )
      else insert node <progress started="{ $started }" token="{ $token }"><page seen="{ $page }"/></progress> after $source
    )
};

(: Merges the present entries of every feed. Entries that have left a feed stay. :)
declare %updating function harvest:feeds($home as element(harvest)) {
  harvest:merge($home,
    for $source in $home/source
    let $feed := harvest:get($source, map {})
    return
      if (not($feed/(self::rss | self::atom:feed | self::rdf:RDF))) then
        error($harvest:failed, $source/@url || " is neither RSS nor Atom")
      else
        (: Feeds list their newest entries first. :)
        for $entry in reverse($feed/(channel/item | atom:entry | rss:item))
        let $ids := ($entry/guid, $entry/atom:id, $entry/@rdf:about, $entry/link, $entry/title, $entry)
        return <record id="{ ($ids ! normalize-space())[.][1] }">{ $entry }</record>
  )
};
