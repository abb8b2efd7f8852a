CREATE TABLE books (id INTEGER PRIMARY KEY, title TEXT, author TEXT, year INTEGER);
INSERT INTO books VALUES (1, 'The Mysterious Island', 'Verne, Jules', 1875), (2, 'Germinal', 'Zola, Émile', 1885);
