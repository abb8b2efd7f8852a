(: Only the calls under this author are made. :)
for $holding in doc("portal.xml@p3")/portal/author[@name = "Jules Verne"]/holding
return $holding/@library || ": " || $holding || " (" || $holding/@copies || ")"
