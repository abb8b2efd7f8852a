<collection xmlns="http://www.loc.gov/MARC21/slim">
  <record>
    <datafield tag="100" ind1="1" ind2=" "><subfield code="a">Verne, Jules</subfield></datafield>
    <datafield tag="245" ind1="1" ind2="0"><subfield code="a">From the Earth to the Moon</subfield></datafield>
    <datafield tag="260" ind1=" " ind2=" "><subfield code="c">1865</subfield></datafield>
  </record>
</collection>
