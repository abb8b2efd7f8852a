declare option axml:returns "(concert | market)*";
doc("town.xml")/town/*
