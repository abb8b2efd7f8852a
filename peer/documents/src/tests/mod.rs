//! Whole peers on disks in memory, a simulated network and a virtual clock.

mod format;
mod local;
mod operations;
mod ownership;
mod replication;
mod restricted;
mod simulation;
mod world;

use axml_tree::Document;

use crate::FullName;

fn xml(text: &str) -> Document {
    axml_formats::read_xml(text.as_bytes(), &Default::default()).unwrap()
}

fn name(text: &str) -> FullName {
    text.parse().unwrap()
}

/// About 100 bytes a row, which do not compress. The row `changed` has another amount.
fn ledger(rows: usize, changed: usize) -> String {
    let mut noise = fastrand::Rng::with_seed(1);
    let row = |at: usize| {
        let amount = if at == changed { "changed".into() } else { at.to_string() };
        format!("<row id=\"r{at}\"><amount>{amount}</amount><note>{:032x}</note></row>", noise.u128(..))
    };
    format!("<ledger>{}</ledger>", (0..rows).map(row).collect::<String>())
}
