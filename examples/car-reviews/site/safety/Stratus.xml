<safety stars="3"/>
