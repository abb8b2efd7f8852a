//! Unpacking and decoding for every format, and how far an input may grow.

use std::cell::Cell;
use std::io::{self, Read};
use std::rc::Rc;

use encoding_rs::{DecoderResult, Encoding, UTF_8};
use flate2::read::MultiGzDecoder;

use crate::{Cause, Position, ReadError};

/// Bytes that any gzipped input may unpack to.
const FREE_UNPACKING: u64 = 256 << 20;
/// Bytes that it may unpack to beyond that, for each of its own.
const UNPACKING_RATIO: u64 = 100;

/// Bytes that markup which stands for more than itself may add to any document.
const FREE_EXPANSION: u64 = 16 << 20;
/// Bytes that it may add beyond that, for each byte of input.
const EXPANSION_RATIO: u64 = 20;

/// Bytes that a [`Stream`] reads at a time. Tests have the ends of many parts.
pub(crate) const STRIDE: usize = if cfg!(test) { 1 << 12 } else { 1 << 20 };

/// Fails if `what` has added more bytes than so much input allows.
#[inline]
pub(crate) fn check_expansion(what: &str, added: u64, input: u64) -> Result<(), Cause> {
    if added <= FREE_EXPANSION + EXPANSION_RATIO * input {
        return Ok(());
    }
    let limit = format!("{} MiB plus {EXPANSION_RATIO} times the input", FREE_EXPANSION >> 20);
    Err(Cause::Limit(format!("{what} expand past the limit of {limit}")))
}

/// The input, unpacked if it starts as gzip does. No text starts that way.
pub(crate) fn unpacked<'a>(input: &'a mut dyn Read) -> Result<Box<dyn Read + 'a>, ReadError> {
    let mut head = Vec::new();
    input.take(2).read_to_end(&mut head)?;
    let gzipped = head == [0x1F, 0x8B];
    let input = io::Cursor::new(head).chain(input);
    if !gzipped {
        return Ok(Box::new(input));
    }
    let packed = Rc::new(Cell::new(0));
    let decoder = MultiGzDecoder::new(Counted { input, count: packed.clone() });
    Ok(Box::new(Unpacking { decoder, packed, unpacked: 0 }))
}

struct Counted<R> {
    input: R,
    count: Rc<Cell<u64>>,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.input.read(buffer).inspect(|&read| self.count.update(|count| count + read as u64))
    }
}

struct Unpacking<R> {
    decoder: R,
    packed: Rc<Cell<u64>>,
    unpacked: u64,
}

impl<R: Read> Read for Unpacking<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.decoder.read(buffer).map_err(|e| io::Error::new(e.kind(), format!("gzip: {e}")))?;
        self.unpacked += read as u64;
        if self.unpacked > FREE_UNPACKING + UNPACKING_RATIO * self.packed.get() {
            let limit = format!("{} MiB plus {UNPACKING_RATIO} times its size", FREE_UNPACKING >> 20);
            return Err(io::Error::other(format!("this unpacks past the limit of {limit}; gunzip it first")));
        }
        Ok(read)
    }
}

/// Text that is read a part at a time.
pub(crate) struct Stream<'a> {
    input: &'a mut dyn Read,
    decoder: encoding_rs::Decoder,
    bytes: Vec<u8>,
    /// What has been read and is not yet used.
    pub text: String,
    pub start: Position,
    pub has_ended: bool,
}

impl<'a> Stream<'a> {
    /// A byte order mark names the encoding, else `encoding` does, else it is UTF-8.
    pub fn new(input: &'a mut dyn Read, encoding: Option<&'static Encoding>) -> Result<Self, ReadError> {
        let (decoder, (bytes, text, has_ended)) =
            (encoding.unwrap_or(UTF_8).new_decoder(), Default::default());
        let mut stream = Stream { input, decoder, bytes, text, start: Position::START, has_ended };
        stream.advance(0).map(|()| stream)
    }

    /// Drops the text that is `used`, and reads on. What is left doubles, so rescanning it stays linear.
    pub fn advance(&mut self, used: usize) -> Result<(), ReadError> {
        self.start = self.start.after(&self.text[..used]);
        self.text.drain(..used);
        self.bytes.clear();
        let wanted = self.text.len().clamp(STRIDE, 256 * STRIDE);
        self.has_ended = self.input.take(wanted as u64).read_to_end(&mut self.bytes)? < wanted;
        let decoded = decode_into(&mut self.decoder, &self.bytes, &mut self.text, self.has_ended);
        decoded.map_err(|cause| ReadError::at(self.start.after(&self.text), cause))
    }

    /// The whole text.
    pub fn into_text(mut self) -> Result<String, ReadError> {
        while !self.has_ended {
            self.advance(0)?;
        }
        Ok(self.text)
    }
}

pub(crate) fn decode(bytes: &[u8], encoding: &'static Encoding) -> Result<String, ReadError> {
    let mut text = String::new();
    match decode_into(&mut encoding.new_decoder(), bytes, &mut text, true) {
        Ok(()) => Ok(text),
        Err(cause) => Err(ReadError::at(Position::START.after(&text), cause)),
    }
}

/// Appends `bytes` to `text`, which after an error ends just before the fault.
pub(crate) fn decode_into(
    decoder: &mut encoding_rs::Decoder,
    mut bytes: &[u8],
    text: &mut String,
    last: bool,
) -> Result<(), Cause> {
    loop {
        text.reserve(bytes.len() + 16);
        match decoder.decode_to_string_without_replacement(bytes, text, last) {
            (DecoderResult::InputEmpty, _) => return Ok(()),
            (DecoderResult::OutputFull, read) => bytes = &bytes[read..],
            (DecoderResult::Malformed(..), _) => return Err(undecodable(decoder.encoding().name())),
        }
    }
}

pub(crate) fn undecodable(encoding: &str) -> Cause {
    Cause::Malformed(format!(
        "these bytes are not valid {encoding}; name the file's encoding, as in --encoding windows-1252"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unpacking_stops_at_its_limit() {
        let last = |bytes| {
            let (decoder, packed) = (io::repeat(0).take(bytes), Rc::new(Cell::new(7)));
            io::copy(&mut Unpacking { decoder, packed, unpacked: 256 << 20 }, &mut io::sink())
        };
        assert_eq!(last(700).unwrap(), 700);
        assert!(last(701).unwrap_err().to_string().contains("256 MiB plus 100 times its size"));
    }
}
