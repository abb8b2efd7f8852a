//! The limits of a tree at their edges.

use axml_tree::{Builder, Document, Edit, Meta, Name, Position, Sink, TreeError};

/// A document of one element with this content.
fn element(content: impl FnOnce(&mut Builder)) -> Result<Document, TreeError> {
    let mut builder = Builder::document();
    builder.start_element(&Name::local_only("a"));
    content(&mut builder);
    builder.end_element();
    builder.finish()
}

#[track_caller]
fn edge(most: usize, cause: &str, attempt: impl Fn(usize) -> Result<Document, TreeError>) {
    attempt(most).unwrap();
    let refusal = attempt(most + 1).unwrap_err().to_string();
    assert!(refusal.starts_with("too large") && refusal.contains(cause), "{refusal}");
}

fn children(uri_length: usize, count: usize) -> Result<Document, TreeError> {
    let name = Name::new("", &"u".repeat(uri_length), "b");
    element(|builder| {
        for _ in 0..count {
            builder.start_element(&name);
            builder.end_element();
        }
    })
}

#[test]
fn a_name_with_its_namespace() {
    edge(65_535, "65,535 bytes", |length| children(length - 1, 1));
}

#[test]
fn long_names_in_all() {
    // A name of 32 KiB fills a page.
    edge(2048, "repeated past 64 MiB", |count| children((32 << 10) - 1, count));
}

#[test]
fn the_pages_of_a_document() {
    const MOST: usize = 1_048_575;
    let comment = "x".repeat(32 << 10);
    let small = element(|builder| (0..2).for_each(|_| builder.comment(&comment))).unwrap();
    let [first, other] = small.pages() else { panic!("each comment ends a page") };
    let joined = |count| {
        let mut pages = vec![other.clone(); count];
        pages[0] = first.clone();
        Document::from_pages(pages, Meta::default())
    };
    edge(MOST, "1,048,575 pages", joined);

    let nearly_full = joined(MOST - 1).unwrap();
    edge(1, "1,048,575 pages", |count| {
        let nodes = vec![small.node(small.at_rank(2)); count];
        nearly_full.edit(&[Edit::Insert { target: nearly_full.at_rank(1), position: Position::Last, nodes }])
    });
}

#[test]
#[ignore = "takes gigabytes"]
fn a_value() {
    let long = "x".repeat((1 << 30) + 1);
    edge(1 << 30, "1 GiB", |length| element(|builder| builder.comment(&long[..length])));
    edge(1 << 30, "a text node takes over 1 GiB", |length| {
        element(|builder| {
            builder.text("other text of the same page");
            builder.comment("");
            builder.text(&long[..length - 1]);
            builder.text("x");
        })
    });
}
