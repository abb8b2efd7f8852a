declare variable $amount as xs:decimal external;
<credit>{ if ($amount le 5000) then "granted" else "refused" }</credit>
