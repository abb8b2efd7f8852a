<records xmlns:dc="http://purl.org/dc/elements/1.1/">
  <record shelved="3">
    <dc:identifier>shelley-1818</dc:identifier>
    <dc:title>Frankenstein</dc:title>
    <dc:creator>Mary Shelley</dc:creator>
  </record>
  <record shelved="1">
    <dc:identifier>verne-1864</dc:identifier>
    <dc:title>Voyage au centre de la Terre</dc:title>
    <dc:creator>Jules Verne</dc:creator>
  </record>
</records>
