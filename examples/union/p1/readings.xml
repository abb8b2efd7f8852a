<readings>
  <reading station="Brest" day="2026-07-14" high="21.5"/>
  <reading station="Lille" day="2026-07-14" high="31.0"/>
  <reading station="Brest" day="2026-07-15" high="19.0"/>
  <reading station="Lille" day="2026-07-15" high="27.5"/>
</readings>
