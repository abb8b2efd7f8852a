<OAI-PMH xmlns="http://www.openarchives.org/OAI/2.0/">
  <responseDate>2026-05-04T09:00:00Z</responseDate>
  <ListRecords>
    <record>
      <header><identifier>oai:example:1</identifier><datestamp>2026-03-01</datestamp></header>
      <metadata>
        <dc xmlns="http://www.openarchives.org/OAI/2.0/oai_dc/" xmlns:dc="http://purl.org/dc/elements/1.1/">
          <dc:title>Five Weeks in a Balloon</dc:title><dc:creator>Verne, Jules</dc:creator><dc:date>1863</dc:date>
        </dc>
      </metadata>
    </record>
    <record>
      <header status="deleted"><identifier>oai:example:2</identifier><datestamp>2026-04-01</datestamp></header>
    </record>
  </ListRecords>
</OAI-PMH>
