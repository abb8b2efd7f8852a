//! Finds the ends of names, values and runs of text, sixteen bytes at a time.
//!
//! Checked text holds no zero byte, so zeros stand for what lies past its end.

use wide::u8x16;

pub(super) const LANES: usize = 16;

/// Sixteen bytes of a text.
#[derive(Clone, Copy)]
pub(super) struct Window(u8x16);

impl Window {
    #[inline(always)]
    pub fn at(text: &str, at: usize) -> Self {
        match text.as_bytes().get(at..at + LANES).and_then(<[u8]>::first_chunk) {
            Some(&bytes) => Window(u8x16::from_array(bytes)),
            None => Self::padded(text.as_bytes().get(at..).unwrap_or_default()),
        }
    }

    #[cold]
    fn padded(rest: &[u8]) -> Self {
        let mut bytes = [0; LANES];
        bytes[..rest.len()].copy_from_slice(rest);
        Window(u8x16::from_array(bytes))
    }

    #[inline(always)]
    fn is(self, byte: u8) -> u8x16 {
        self.0.simd_eq(u8x16::splat(byte))
    }

    #[inline(always)]
    fn at_most(self, byte: u8) -> u8x16 {
        self.0.min(u8x16::splat(byte)).simd_eq(self.0)
    }

    /// How many bytes at the start are the same in both.
    #[inline(always)]
    pub fn shared_with(self, other: Self) -> usize {
        self.0.simd_eq(other.0).to_bitmask().trailing_ones() as usize
    }

    /// The first bytes as a number. `length` is at most [`LANES`].
    #[inline(always)]
    pub fn key(self, length: usize) -> u128 {
        const PLACES: u8x16 = u8x16::from_array([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]);
        u128::from_ne_bytes((self.0 & Window(PLACES).at_most(length as u8)).to_array())
    }
}

/// The first place from `at` on at which `stops` sets a lane. It must set those of zeros.
#[inline(always)]
fn first(text: &str, mut at: usize, stops: impl Fn(Window) -> u8x16) -> usize {
    loop {
        match stops(Window::at(text, at)).to_bitmask() {
            0 => at += LANES,
            found => return at + found.trailing_zeros() as usize,
        }
    }
}

/// Where the name that starts at `at` in a tag ends. Its characters are checked elsewhere.
#[inline(always)]
pub(super) fn name_end(text: &str, at: usize) -> usize {
    first(text, at, |window| window.at_most(b' ') | window.is(b'>') | window.is(b'/') | window.is(b'='))
}

/// The closing quote of the value that starts at `at`, or an earlier byte that does not stand for itself.
#[inline(always)]
pub(super) fn plain_value_end(text: &str, at: usize, quote: u8) -> usize {
    first(text, at, |window| window.is(quote) | window.at_most(b' ' - 1) | window.is(b'&') | window.is(b'<'))
}

/// The next `<` or `&`, or the end of the text.
#[inline(always)]
pub(super) fn text_end(text: &str, at: usize) -> usize {
    let stops = |at| {
        let window = Window::at(text, at);
        (window.is(b'<') | window.is(b'&')).to_bitmask()
    };
    match stops(at) | stops(at + LANES) << LANES {
        0 => long_text_end(text, at + 2 * LANES),
        found => at + found.trailing_zeros() as usize,
    }
}

#[inline]
fn long_text_end(text: &str, at: usize) -> usize {
    let found = text.as_bytes().get(at..).and_then(|rest| memchr::memchr2(b'<', b'&', rest));
    found.map_or(text.len(), |length| at + length)
}
