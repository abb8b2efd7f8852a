<ignore><word>a</word><word>and</word><word>the</word></ignore>
