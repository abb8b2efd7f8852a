//! Pages as bytes: sharing between versions and damage.

use axml_tree::{ANY, Builder, Document, Meta, Page, Sink, TreeError};
use fastrand::Rng;

use crate::model::{self, build, new_pages, outline, table};

/// The document that its own bytes give when they are treated as untrusted.
pub fn reopen(doc: &Document) -> Result<Document, TreeError> {
    let pages = doc.pages().iter().map(|page| Page::from_bytes(page.bytes().clone()));
    Document::from_pages(pages.collect::<Result<_, _>>()?, Meta::default())
}

#[test]
fn a_document_built_again_with_a_small_change_shares_its_pages() {
    let old = table(0..8_000);
    let (mut rng, mut total) = (Rng::with_seed(0), 0);
    for _ in 0..8 {
        let (at, count) = (rng.u64(..8_000), rng.u64(1..60));
        total += new_pages(&old, &table((0..at).chain(at + count..8_000)));
        total += new_pages(&old, &table((0..at).chain(50_000..50_000 + count).chain(at..8_000)));
    }
    assert!(old.pages().len() > 35);
    assert!(total <= 16 * 4, "{total} new pages for 16 changes");
}

#[test]
fn a_page_must_have_the_hash_asked_for() {
    let doc = table(0..1_000);
    let [first, second, ..] = doc.pages() else { panic!("one page") };
    assert_eq!(Page::verified(first.bytes().clone(), first.hash()).unwrap().rows(), first.rows());
    assert!(matches!(Page::verified(first.bytes().clone(), second.hash()), Err(TreeError::Damaged(_))));
}

#[test]
fn the_layout_is_stable() {
    let hex: String = table(0..0).pages()[0].bytes().iter().map(|byte| format!("{byte:02x}")).collect();
    let header = "0103 0200 0200 00000000 04000000 00000000";
    let columns = "0001 0001 0000 00000000";
    let tags = "00000000 e913404a 00000000000000000100 00000000040004000100 726f7773";
    assert_eq!(hex, [header, columns, tags].concat().replace(' ', ""));
}

fn read_everything(doc: &Document) {
    for id in doc.scan(doc.root()..doc.limit(), &ANY) {
        assert!(std::str::from_utf8(doc.string_value(id).as_bytes()).is_ok());
        assert!(doc.ancestors(id, &ANY).all(|ancestor| doc.is_ancestor(ancestor, id)));
        assert!(
            doc.children(id, &ANY).chain(doc.attributes(id, &ANY)).all(|child| doc.parent(child) == Some(id))
        );
        assert!(
            doc.preceding_siblings(id, &ANY).chain(doc.following_siblings(id, &ANY)).all(|other| other != id)
        );
    }
    let mut copy = Builder::document();
    copy.copy(doc, doc.root());
    assert_eq!(copy.finish().unwrap().to_xml(), doc.to_xml());
}

#[test]
fn damaged_pages_are_refused_or_harmless() {
    let (mut refused, mut accepted) = (0, 0);
    for seed in 0..12 {
        let mut rng = Rng::with_seed(seed);
        let package = sxd_document::Package::new();
        let doc = build(model::random_element(&mut rng, package.as_document(), 25));
        for _ in 0..400 {
            let (mut pages, number) = (doc.pages().to_vec(), rng.usize(..doc.pages().len()));
            let mut bytes = pages[number].bytes().to_vec();
            let at = rng.usize(..bytes.len().min(500));
            match rng.usize(..8) {
                0 => bytes.truncate(at),
                1 => bytes[at] = rng.u8(..),
                2 => bytes[at] = bytes[at].wrapping_add(1),
                3 => bytes[at] = bytes[at].wrapping_sub(1),
                _ => bytes[at] ^= 1 << rng.u8(..8),
            }
            let opened = Page::from_bytes(bytes.into()).and_then(|page| {
                pages[number] = page;
                Document::from_pages(pages, Meta::default())
            });
            match opened {
                Ok(doc) => (read_everything(&doc), accepted += 1),
                Err(_) => ((), refused += 1),
            };
        }
    }
    assert!(refused > 1000 && accepted > 100, "{refused} refused, {accepted} accepted");
}

#[test]
fn pages_out_of_order_are_refused() {
    let doc = table(0..1_000);
    let mut pages = doc.pages().to_vec();
    assert_eq!(outline(&Document::from_pages(pages.clone(), Meta::default()).unwrap()), outline(&doc));
    pages.push(pages[0].clone());
    for pages in [&pages[..], &pages[1..], &[]] {
        assert!(Document::from_pages(pages.to_vec(), Meta::default()).is_err());
    }
}
