//! Active XML: query, link and replicate XML documents across peers.
