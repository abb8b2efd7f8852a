//! The namespaces that the specifications and axml define.

/// `xml:`
pub const XML: &str = "http://www.w3.org/XML/1998/namespace";
/// `xmlns:`
pub const XMLNS: &str = "http://www.w3.org/2000/xmlns/";
/// `xs:`
pub const XS: &str = "http://www.w3.org/2001/XMLSchema";
/// `xsi:`
pub const XSI: &str = "http://www.w3.org/2001/XMLSchema-instance";
/// `fn:`
pub const FN: &str = "http://www.w3.org/2005/xpath-functions";
/// `math:`
pub const MATH: &str = "http://www.w3.org/2005/xpath-functions/math";
/// `map:`
pub const MAP: &str = "http://www.w3.org/2005/xpath-functions/map";
/// `array:`
pub const ARRAY: &str = "http://www.w3.org/2005/xpath-functions/array";
/// `local:`
pub const LOCAL: &str = "http://www.w3.org/2005/xquery-local-functions";
/// `err:`
pub const ERR: &str = "http://www.w3.org/2005/xqt-errors";
/// `output:`
pub const OUTPUT: &str = "http://www.w3.org/2010/xslt-xquery-serialization";
/// `axml:`
pub const AXML: &str = "urn:axml:1";
/// `inert:`, for calls that their receiver has not accepted.
pub const INERT: &str = "urn:axml:inert";
