//! Keeps `docs/functions.md` true. `UPDATE_DOCS=1 cargo test -p axml-functions` rewrites its list.

use std::fmt::Write;

use crate::{FAMILIES, all};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/functions.md");
const MARK: &str = "<!-- The rest is generated: UPDATE_DOCS=1 cargo test -p axml-functions -->\n";

#[test]
fn the_page_lists_every_function() {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let mut wanted = format!("{}{MARK}", page.split_once(MARK).unwrap().0);
    for (title, family) in FAMILIES {
        let signatures: Vec<_> = family.iter().map(|function| function.text).collect();
        write!(wanted, "\n### {title}\n\n```\n{}\n```\n", signatures.join("\n")).unwrap();
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, &wanted).unwrap();
    }
    let page = std::fs::read_to_string(PAGE).unwrap();
    assert!(page == wanted, "docs/functions.md is out of date: run this test with UPDATE_DOCS=1");
}

#[test]
fn every_signature_is_well_formed_and_declared_once() {
    for builtin in all() {
        assert_eq!(builtin.signature(builtin.arity).params.len(), builtin.arity);
    }
    for pair in all().windows(2) {
        assert!(
            (&pair[0].name, pair[0].arity) != (&pair[1].name, pair[1].arity),
            "{} is there twice",
            pair[0].name
        );
    }
}
