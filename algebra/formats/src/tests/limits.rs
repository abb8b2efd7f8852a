//! The limits of the readers at their edges.

use std::io::{self, Read, Write};

use crate::{Format, MAX_DEPTH, Options, read};

/// The first input is read, and the second is refused with `cause`.
#[track_caller]
fn between(format: Format, [most, past]: [impl Read; 2], cause: &str) {
    let options = Options { header: Some(1), ..Options::default() };
    read(most, format, &options).unwrap();
    let refusal = read(past, format, &options).unwrap_err().to_string();
    assert!(refusal.contains(cause), "{refusal}");
}

#[track_caller]
fn edge(format: Format, sizes: [usize; 2], cause: &str, input: impl Fn(usize) -> String) {
    between(format, sizes.map(|size| io::Cursor::new(input(size))), cause);
}

/// The text, and then `filler` up to a length.
fn padded(text: &str, filler: &str, length: usize) -> String {
    text.to_owned() + &filler.repeat(length - text.len())
}

#[test]
fn nesting() {
    let depths = [MAX_DEPTH, MAX_DEPTH + 1];
    edge(Format::Xml, depths, "limit of 10000", |depth| "<a>".repeat(depth) + &"</a>".repeat(depth));
    edge(Format::Json, depths, "limit of 10000", |depth| "[".repeat(depth) + &"]".repeat(depth));
    // `html` and `body` are the first two levels.
    edge(Format::Html, [1024, 1025], "limit of 1024", |depth| "<span>".repeat(depth - 2));
}

#[test]
fn what_entities_and_defaults_add() {
    // Each use counts for 16 bytes more than its text, so these add 16 MiB and 20 times 21,299.2 bytes.
    let text = "x".repeat((16 << 10) - 16);
    for (declaration, used) in
        [(format!("<!ENTITY e '{text}'>"), "&e;"), (format!("<!ATTLIST b c CDATA '{text}'>"), "<b/>")]
    {
        let xml = format!("<!DOCTYPE a [{declaration}]><a>{}</a>", used.repeat(1050));
        edge(Format::Xml, [21_300, 21_299], "16 MiB plus 20 times", |length| padded(&xml, " ", length));
    }
}

#[test]
fn entities_that_multiply_are_stopped() {
    edge(Format::Xml, [3, 19], "16 MiB plus 20 times", |levels| {
        let declare = |n| format!("<!ENTITY e{n} '{}'>", format!("&e{};", n - 1).repeat(10));
        let entities: String = (1..=levels).map(declare).collect();
        format!("<!DOCTYPE a [<!ENTITY e0 '{}'>{entities}]><a>&e{levels};</a>", "x".repeat(1000))
    });
}

#[test]
fn what_repairs_add_to_html() {
    // Each paragraph has the `<b>` again: 1,050 times 16 KiB, as above.
    let html = format!("<p><b c='{}'>{}", "x".repeat((16 << 10) - 1), "<p>x".repeat(1049));
    let padded = |length| padded(&html, " ", length);
    edge(Format::Html, [21_300, 21_299], "16 MiB plus 20 times", padded);

    let unclosed: String = (0..100).map(|n| format!("<b c={n}>")).collect();
    edge(Format::Html, [10, 700], "more elements than it has bytes", |paragraphs| {
        format!("<p>{unclosed}{}", "<p>x".repeat(paragraphs))
    });
}

#[test]
fn the_cells_added_to_short_rows() {
    // 1,030 rows that each lack 1,024 cells lack 1,048,576 and 6,144.
    let (header, rows) = ("a,".repeat(1024) + "a", "\n1".repeat(1030));
    edge(Format::Csv, [6144, 6143], "lack more cells", |length| {
        padded(&header, "\n", length - rows.len()) + &rows
    });
}

#[test]
#[ignore = "takes gigabytes"]
fn the_length_of_markup() {
    for (open, close) in [("<b c='", "'/>"), ("<!--", "-->")] {
        let inputs = [512 << 20, 513 << 20].map(|length: u64| {
            let inside = io::repeat(b'x').take(length - (open.len() + close.len()) as u64);
            b"<a>\n".chain(open.as_bytes()).chain(inside).chain(close.as_bytes()).chain(&b"</a>"[..])
        });
        between(Format::Xml, inputs, "line 2, column 1: this markup is longer than the limit of 512 MiB");
    }
}

#[test]
#[ignore = "unpacks half a gigabyte"]
fn what_gzip_unpacks_to() {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    encoder.write_all(&vec![b' '; 1 << 20]).unwrap();
    let mebibyte = encoder.finish().unwrap();
    let most = (256 << 20) / ((1 << 20) - 100 * mebibyte.len());
    let inputs = [most, most + 1].map(|count| io::Cursor::new(mebibyte.repeat(count)));
    between(Format::JsonLines, inputs, "256 MiB plus 100 times its size");
}
