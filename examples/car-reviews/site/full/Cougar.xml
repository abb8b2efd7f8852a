<review>Sharp in corners.</review>
