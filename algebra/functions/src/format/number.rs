//! `fn:format-number`

use std::io::Write;

use axml_tree::Name;
use axml_xdm::{Atomic, DecimalFormat, Error, Item, Result, Sequence, StaticContext, lexical, quoted};
use smallvec::SmallVec;

use super::picture::{self, SubPicture};
use super::{Recent, cached};
use crate::Context;
use crate::args::Args;

type Bytes = SmallVec<[u8; 48]>;

/// A magnitude of `0.digits` times ten to the power `point`. The first digit is not zero.
struct Magnitude {
    digits: Bytes,
    point: i64,
}

impl Magnitude {
    /// The value times ten to the power `shift`; none if that is infinite. A float or a double
    /// has the fewest digits that tell it from its neighbours.
    fn of(value: &Atomic, mut shift: i32) -> Option<Self> {
        let mut text = Bytes::new();
        let mut factor = || 10_f32.powi(std::mem::take(&mut shift));
        match value {
            Atomic::Double(value) => {
                write!(text, "{:e}", Some(value * f64::from(factor())).filter(|x| x.is_finite())?)
            }
            Atomic::Float(value) => write!(text, "{:e}", Some(value * factor()).filter(|x| x.is_finite())?),
            _ => write!(text, "{value}"),
        }
        .ok()?;
        let text = str::from_utf8(&text).ok()?.trim_start_matches('-');
        let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits: Bytes =
            whole.bytes().chain(fraction.bytes()).skip_while(|&digit| digit == b'0').collect();
        let point =
            digits.len() as i64 - fraction.len() as i64 + exponent.parse::<i64>().ok()? + i64::from(shift);
        Some(Self { point: if digits.is_empty() { 0 } else { point }, digits })
    }

    /// Rounds to so many places, with ties to even.
    fn round(&mut self, places: usize) {
        let Ok(keep) = usize::try_from(self.point + places as i64) else { return self.digits.clear() };
        let Some((kept, [next, rest @ ..])) = self.digits.split_at_checked(keep) else { return };
        let odd = kept.last().is_some_and(|digit| digit % 2 == 1);
        let up = *next > b'5' || *next == b'5' && (odd || rest.iter().any(|&digit| digit != b'0'));
        self.digits.truncate(keep);
        if up {
            while self.digits.last() == Some(&b'9') {
                self.digits.pop();
            }
            match self.digits.last_mut() {
                Some(last) => *last += 1,
                None => (self.digits, self.point) = (Bytes::from_slice(b"1"), self.point + 1),
            }
        }
    }

    fn write(mut self, picture: &SubPicture, format: &DecimalFormat, out: &mut String) {
        let exponent = match &picture.exponent {
            Some((scale, _)) if !self.digits.is_empty() => {
                std::mem::replace(&mut self.point, *scale as i64) - *scale as i64
            }
            _ => 0,
        };
        self.round(picture.fraction.signs);
        let (before, zeros) = (self.point.max(0) as usize, (-self.point).max(0) as usize);
        if !self.digits.is_empty() {
            self.digits.insert_many(0, std::iter::repeat_n(b'0', zeros));
        }
        self.digits.resize(self.digits.len().max(before), b'0');
        let (whole, fraction) = self.digits.split_at(before);
        picture.whole.write(whole, out);
        if picture.fraction.least > 0 || fraction.iter().any(|&digit| digit != b'0') {
            out.push(format.decimal_separator);
            picture.fraction.write_fraction(fraction, out);
        }
        if let Some((_, digits)) = &picture.exponent {
            out.push(format.exponent_separator);
            out.extend((exponent < 0).then_some(format.minus_sign));
            digits.write_number(exponent.unsigned_abs(), out);
        }
    }
}

/// Expands `prefix:local` or `Q{uri}local`. A name without either is in no namespace.
pub(super) fn expand_name(text: &str, statics: &StaticContext) -> Option<Name> {
    let text = lexical::trim(text);
    if let Some((uri, local)) = text.strip_prefix("Q{").and_then(|braced| braced.split_once('}')) {
        return lexical::is_ncname(local).then(|| Name::new("", &lexical::collapse(uri), local));
    }
    let (prefix, local) = lexical::split_qname(text)?;
    Some(Name::new(prefix, if prefix.is_empty() { "" } else { statics.namespace(prefix)? }, local))
}

pub(super) fn format_number(context: &mut dyn Context, args: &[Sequence]) -> Result<Sequence> {
    thread_local!(static PICTURES: Recent<DecimalFormat, [SubPicture; 2]> = Recent::default());
    let statics = context.statics();
    let format = match args.optional_str(2) {
        Some(text) => expand_name(text, statics).and_then(|name| statics.decimal_format(Some(&name))),
        None => statics.decimal_format(None),
    };
    let format = format.ok_or_else(|| {
        Error::new("FODF1280", format!("no decimal format is named {}", quoted(args.str(2))))
    })?;
    let pictures = cached(&PICTURES, args.str(1), &format, || picture::parse(args.str(1), &format))?;
    let Some(value) = args.optional_atomic(0).filter(|value| !value.is_nan()) else {
        return Ok(Item::from(format.nan).into());
    };
    let negative =
        value.as_decimal().map_or_else(|| value.number().is_sign_negative(), |exact| exact.is_negative());
    let picture = &pictures[usize::from(negative)];
    let mut out = String::with_capacity(64) + &picture.prefix;
    match Magnitude::of(value, picture.shift) {
        Some(magnitude) => magnitude.write(picture, &format, &mut out),
        None => out.push_str(&format.infinity),
    }
    Ok(Item::from(out + &picture.suffix).into())
}
