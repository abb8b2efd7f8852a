//! Columns of text for people to read, or JSON for programs.

use std::io::{self, Write};

use serde::de::DeserializeOwned;

use crate::http::client::{Call, Client};

/// The option that every listing has.
#[derive(clap::Args)]
pub struct Json {
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

impl Json {
    /// Prints the peer's answer as it is, or has `show` lay it out.
    pub fn or_else<T: DeserializeOwned>(
        &self,
        client: &mut Client,
        call: Call,
        show: impl FnOnce(T) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        if self.json { client.print(call) } else { Ok(show(client.fetch(call)?)?) }
    }
}

/// Prints rows under their headings, each column as wide as its widest cell.
pub fn print<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    write(io::BufWriter::new(io::stdout().lock()), headings, rows)
}

fn write<const N: usize>(
    mut out: impl Write,
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows: Vec<[String; N]> = std::iter::once(headings.map(String::from)).chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    // `format!` panics at a width above 65,535.
    let mut line = String::new();
    for row in &rows {
        line.clear();
        for (cell, width) in row.iter().zip(widths) {
            line.push_str(cell);
            line.extend(std::iter::repeat_n(' ', width + 2 - cell.chars().count()));
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    out.flush()
}

/// A number of bytes, to about three digits.
pub fn size(bytes: u64) -> String {
    let scale = (bytes.checked_ilog10().unwrap_or(0) / 3).min(4);
    let value = bytes as f64 / 1000f64.powi(scale as i32);
    let decimals = usize::from(scale > 0 && value < 100.0);
    format!("{value:.decimals$} {}", ["B", "KB", "MB", "GB", "TB"][scale as usize])
}

/// A size that someone chose, in binary units if it was given in them.
pub fn setting(bytes: u64) -> String {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB")];
    match units.into_iter().find(|(bits, _)| bytes.trailing_zeros() >= *bits) {
        Some((bits, unit)) if !bytes.is_multiple_of(1_000_000) => format!("{} {unit}", bytes >> bits),
        _ => size(bytes),
    }
}

/// "1 document", "2 documents".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
#[test]
fn sizes_keep_about_three_digits() {
    assert_eq!(
        [0, 999, 1000, 12_340, 113_000_000].map(size),
        ["0 B", "999 B", "1.0 KB", "12.3 KB", "113 MB"]
    );
}

#[cfg(test)]
#[test]
fn a_cell_may_be_of_any_length() {
    let (long, mut out) = ("é".repeat(70_000), Vec::new());
    write(&mut out, ["A", "B"], [["one".into(), long.clone()]]).unwrap();
    assert!(out == format!("A    B\none  {long}\n").into_bytes());
}
