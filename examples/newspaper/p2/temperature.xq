declare option axml:returns "(temperature)";
declare variable $town as xs:string external;
<temperature>{ doc("town.xml")/town[@name = $town]/@degrees/string() }</temperature>
