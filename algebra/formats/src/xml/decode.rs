//! Bytes to XML characters: the encoding, line ends, and the characters that XML forbids.

use std::io::Read;

use axml_xdm::lexical::is_char;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::declaration::Declaration;
use crate::input::{decode_into, undecodable};
use crate::{Cause, Options};

/// How many bytes are searched for the declared encoding.
const HEAD: usize = 1024;

/// The web's standard, which `encoding_rs` follows, reads ASCII and Latin-1 as Windows-1252. XML does not.
enum Charset {
    Ascii,
    Latin1,
    Other(encoding_rs::Decoder),
}

/// A stream of checked text, with every line end a line feed.
pub(super) struct Characters<R> {
    input: R,
    bytes: Vec<u8>,
    charset: Charset,
    after_return: bool,
}

impl<R: Read> Characters<R> {
    pub fn new(mut input: R, options: &Options) -> Result<Self, Cause> {
        let mut bytes = Vec::with_capacity(HEAD);
        input.by_ref().take(HEAD as u64).read_to_end(&mut bytes).map_err(Cause::Io)?;
        let charset = match options.encoding {
            Some(encoding) => Charset::Other(encoding.new_decoder()),
            None => declared_charset(&bytes)?,
        };
        Ok(Characters { input, bytes, charset, after_return: false })
    }

    /// Appends about `size` bytes' worth to `text`, and tells whether the input has ended.
    /// After an error, `text` ends just before the fault.
    pub fn fill(&mut self, text: &mut String, size: usize) -> Result<bool, Cause> {
        let last =
            self.input.by_ref().take(size as u64).read_to_end(&mut self.bytes).map_err(Cause::Io)? < size;
        let from = text.len();
        let decoded = self.decode(text, last);
        self.bytes.clear();
        self.normalise(text, from)?;
        decoded.map(|()| last)
    }

    fn decode(&mut self, text: &mut String, last: bool) -> Result<(), Cause> {
        match &mut self.charset {
            Charset::Latin1 => text.push_str(&encoding_rs::mem::decode_latin1(&self.bytes)),
            Charset::Ascii => {
                let valid = Encoding::ascii_valid_up_to(&self.bytes);
                text.push_str(&encoding_rs::mem::decode_latin1(&self.bytes[..valid]));
                if valid < self.bytes.len() {
                    return Err(undecodable("ASCII"));
                }
            }
            Charset::Other(decoder) => decode_into(decoder, &self.bytes, text, last)?,
        }
        Ok(())
    }

    fn normalise(&mut self, text: &mut String, from: usize) -> Result<(), Cause> {
        if from == text.len() || (!self.after_return && next_suspect(&text.as_bytes()[from..]).is_none()) {
            return Ok(());
        }
        let raw = text.split_off(from);
        let mut rest = raw.strip_prefix('\n').filter(|_| self.after_return).unwrap_or(&raw);
        self.after_return = raw.ends_with('\r');
        while let Some(at) = next_suspect(rest.as_bytes()) {
            text.push_str(&rest[..at]);
            let mut chars = rest[at..].chars();
            match chars.next() {
                Some('\r') if chars.as_str().starts_with('\n') => {}
                Some('\r') => text.push('\n'),
                Some(c) if !is_char(c) => return Err(Cause::not_a_character(c)),
                other => text.extend(other),
            }
            rest = chars.as_str();
        }
        text.push_str(rest);
        Ok(())
    }
}

/// The next control character or first byte of U+F000 to U+FFFF. Blocks are tested without
/// branches, so that the compiler uses vector instructions.
fn next_suspect(bytes: &[u8]) -> Option<usize> {
    let suspect = |byte: u8| ((byte < b' ') & (byte != b'\n') & (byte != b'\t')) | (byte == 0xEF);
    let (blocks, _) = bytes.as_chunks::<32>();
    let clean = 32
        * blocks
            .iter()
            .take_while(|block| block.iter().fold(0, |any, &b| any | u8::from(suspect(b))) == 0)
            .count();
    bytes[clean..].iter().position(|&byte| suspect(byte)).map(|at| clean + at)
}

/// Appendix F of the XML specification: the first bytes tell enough to read the declaration.
fn declared_charset(head: &[u8]) -> Result<Charset, Cause> {
    let marked = match head {
        [0, 0, 0xFE, 0xFF, ..] | [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0, b'<', ..] | [b'<', 0, 0, 0, ..] => {
            return Err(Cause::Malformed("UTF-32 is not supported; save the file as UTF-8".into()));
        }
        [b'<', 0, ..] => Some(UTF_16LE),
        [0, b'<', ..] => Some(UTF_16BE),
        _ => Encoding::for_bom(head).map(|(encoding, _)| encoding),
    };
    let actual = marked.unwrap_or(UTF_8);
    let (start, _) = actual.decode_with_bom_removal(head);
    let Some(label) = Declaration::parse(&start, false).unwrap_or_default().encoding else {
        return Ok(Charset::Other(actual.new_decoder_with_bom_removal()));
    };
    let Some(declared) = Encoding::for_label_no_replacement(label.as_bytes()) else {
        return Err(Cause::Malformed(format!("the declared encoding, {label}, is not supported")));
    };
    let wide = |encoding| encoding == UTF_16LE || encoding == UTF_16BE;
    if wide(declared) != wide(actual) || (marked == Some(UTF_8) && declared != UTF_8) {
        return Err(Cause::Malformed(format!(
            "the file declares the encoding {label} but is saved as {0}; correct the declaration or give --encoding {0}",
            actual.name()
        )));
    }
    Ok(match label.to_ascii_lowercase() {
        _ if marked.is_some() => Charset::Other(actual.new_decoder_with_bom_removal()),
        label if declared != WINDOWS_1252 || label.ends_with("1252") => {
            Charset::Other(declared.new_decoder_without_bom_handling())
        }
        label if label.ends_with("ascii") => Charset::Ascii,
        _ => Charset::Latin1,
    })
}
