<catalogue>
  <book id="verne-1870" copies="2"><title>Vingt mille lieues sous les mers</title><author>Jules Verne</author></book>
  <book id="shelley-1818" copies="0"><title>Frankenstein</title><author>Mary Shelley</author></book>
  <book id="sand-1846" copies="1"><title>La Mare au diable</title><author>George Sand</author></book>
</catalogue>
