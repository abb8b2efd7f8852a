//! XML with its internal DTD subset. What is accepted must be written and read again unchanged.

use axml_formats::{Options, parse_xml, read_xml};
use axml_tree::{ANY, Document};

use crate::{Target, seeds};

pub struct Xml;

pub fn parsed(text: &str) -> Document {
    parse_xml(text, false, &Options::default()).unwrap()
}

/// Visits every node by every axis, and writes the document.
pub fn walk(doc: &Document) -> String {
    for id in doc.descendants(doc.root(), &ANY).take(50) {
        assert!(doc.children(doc.parent(id).unwrap(), &ANY).any(|child| child == id));
        _ = (doc.name(id), doc.string_value(id), doc.in_scope_namespaces(id), doc.end(id));
        _ = (doc.attributes(id, &ANY).map(|id| doc.value(id)).last(), doc.ancestors(id, &ANY).count());
        _ = (doc.following(id, &ANY).next(), doc.preceding(id, &ANY).next());
        _ = (doc.following_siblings(id, &ANY).next(), doc.preceding_siblings(id, &ANY).next());
    }
    doc.to_xml()
}

impl Target for Xml {
    fn seeds(&self) -> Vec<Vec<u8>> {
        let mut seeds = seeds::bytes([
            seeds::files("examples", ".xml"),
            seeds::marked("algebra/xquery/tests", "@ "),
            seeds::literals("algebra/formats/src", "<"),
        ]);
        seeds.push("\u{feff}<a b='é'>😀</a>".encode_utf16().flat_map(u16::to_le_bytes).collect());
        seeds
    }

    fn run(&self, input: &[u8]) {
        let doc = match read_xml(input, &Options::default()) {
            Ok(doc) => doc,
            Err(error) => return assert!(!error.to_string().is_empty()),
        };
        let written = walk(&doc);
        let again = read_xml(written.as_bytes(), &Options::default());
        assert_eq!(again.unwrap_or_else(|error| panic!("{error} in {written}")).to_xml(), written);
        let sent: Document = postcard::from_bytes(&postcard::to_stdvec(&doc).unwrap()).unwrap();
        assert_eq!(sent.node_count(), doc.node_count());
    }
}
