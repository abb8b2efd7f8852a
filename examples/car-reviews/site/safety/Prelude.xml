<safety stars="5"/>
