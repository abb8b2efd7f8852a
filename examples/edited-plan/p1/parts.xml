<parts>
  <part code="B7">bolt</part>
  <part code="N2">nut</part>
  <part code="W5">washer</part>
</parts>
