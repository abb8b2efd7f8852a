doc("gazette.xml@p1")/gazette/*/string()
