//! Unpacking and decoding, for every format.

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

/// The whole input as text. A byte order mark names the encoding, else `encoding` does, else it is UTF-8.
pub(crate) fn text(input: &mut dyn Read, encoding: Option<&'static Encoding>) -> Result<String, ReadError> {
    let mut bytes = Vec::new();
    input.read_to_end(&mut bytes)?;
    let encoding = encoding.unwrap_or(UTF_8);
    if encoding == UTF_8 && Encoding::for_bom(&bytes).is_none() {
        return String::from_utf8(bytes).or_else(|invalid| decode(invalid.as_bytes(), encoding));
    }
    decode(&bytes, encoding)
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
