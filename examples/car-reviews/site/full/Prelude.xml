<review>Loves to rev.</review>
