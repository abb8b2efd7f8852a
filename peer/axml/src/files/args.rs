//! The flags that say how a file is read, which `query` and `put` share.

use axml_formats::{Encoding, Format, Options};

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Reading files")]
pub struct ReadArgs {
    /// What the files hold: xml, json, jsonl, csv or html [default: by extension, else xml]
    #[arg(long)]
    pub format: Option<Format>,
    /// Their encoding, such as windows-1252 [default: as declared, else UTF-8]
    #[arg(long, value_parser = encoding)]
    pub encoding: Option<&'static Encoding>,
    /// What separates CSV cells: a character, or tab [default: by the first rows]
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    pub delimiter: Option<u8>,
    /// The line that names the CSV columns, or 0 for none [default: the first that is not a title]
    #[arg(long, value_name = "LINE")]
    pub header: Option<u64>,
}

impl ReadArgs {
    /// The format of the file with this name, as far as the flags and the name tell.
    pub fn format(&self, name: &str) -> Format {
        self.format.or_else(|| Format::of_name(name)).unwrap_or_default()
    }

    /// The reader's options for the file with this name.
    pub fn options(&self, name: &str) -> Options {
        Options {
            encoding: self.encoding,
            delimiter: self.delimiter,
            header: self.header,
            ..Options::named(name)
        }
    }
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("try utf-8, utf-16le, windows-1252 or shift_jis")
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("give one ASCII character, or tab"),
    }
}
