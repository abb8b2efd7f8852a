<review>Roomy.</review>
