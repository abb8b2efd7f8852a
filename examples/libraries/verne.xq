(: Only the calls under this author are made. :)
doc("portal.xml@p3")/portal/author[@name = "Jules Verne"]/holding
