<readings>
  <reading station="Nîmes" day="2026-07-14" high="36.5"/>
  <reading station="Pau" day="2026-07-14" high="28.0"/>
  <reading station="Nîmes" day="2026-07-15" high="34.0"/>
  <reading station="Pau" day="2026-07-15" high="24.5"/>
</readings>
