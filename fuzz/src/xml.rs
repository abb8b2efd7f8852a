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

/// Some inputs, after so many spaces that the reader's first batch ends inside them.
fn across_batches(input: &[u8]) -> Option<Vec<u8>> {
    const FIRST_BATCH: usize = 129 << 10;
    let chance = usize::from_le_bytes(*blake3::hash(input).as_bytes().first_chunk()?);
    let may_follow_space = matches!(input, [b'<', b'!' | b'a'..=b'z', ..]);
    (may_follow_space && chance.is_multiple_of(16))
        .then(|| [&vec![b' '; FIRST_BATCH - chance / 16 % input.len()][..], input].concat())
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
        let outcome = read_xml(input, &Options::default());
        if let Some(padded) = across_batches(input) {
            let again = read_xml(&padded, &Options::default());
            assert_eq!(again.ok().map(|doc| doc.to_xml()), outcome.as_ref().ok().map(Document::to_xml));
        }
        let doc = match outcome {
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
