//! Readers of XML, JSON, CSV and HTML into axml trees.
