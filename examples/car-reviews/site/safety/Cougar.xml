<safety stars="4"/>
