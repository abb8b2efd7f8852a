//! Exact decimal numbers. Up to 35 digits they are inline and use machine arithmetic.

use std::cmp::Ordering;
use std::fmt;
use std::num::NonZeroI64;
use std::sync::Arc;

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{Float, Signed, ToPrimitive, Zero};
use serde::{Deserialize, Serialize};

use crate::{Error, Result, lexical};

/// The most digits that a number has before its point, and the most that it keeps after it.
pub const MAX_DIGITS: u32 = 100_000;

/// How many more digits after the point a quotient has than its dividend.
const QUOTIENT_DIGITS: u32 = 18;

const POWERS: [i128; 39] = {
    let mut powers = [1; 39];
    let mut index = 1;
    while index < powers.len() {
        powers[index] = powers[index - 1] * 10;
        index += 1;
    }
    powers
};

/// A decimal number: an integer, divided by ten to the power of a scale.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Decimal(Repr);

/// Each number has one form: the least scale, and `Small` if that can hold it.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Repr {
    /// The low word of the digits, and a word of their 55 other bits, the scale and a one.
    Small(u64, NonZeroI64),
    Big(Arc<(BigInt, u32)>),
}

/// Which way a number that lies between two others goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    /// Towards negative infinity.
    Floor,
    /// Towards positive infinity.
    Ceiling,
    /// Towards zero.
    Truncate,
    /// To the nearest, with ties towards positive infinity, as `fn:round` does.
    HalfCeiling,
    /// To the nearest, with ties to the even one.
    HalfEven,
}

impl Rounding {
    fn divide<T: Integer + Signed + Clone>(self, dividend: &T, divisor: &T) -> T {
        let (floor, rest) = dividend.div_mod_floor(divisor);
        let half = || rest.abs().cmp(&(divisor.abs() - rest.abs()));
        let up = !rest.is_zero()
            && match self {
                Self::Floor => false,
                Self::Ceiling => true,
                Self::Truncate => floor.is_negative(),
                Self::HalfCeiling => half().is_ge(),
                Self::HalfEven => half().is_gt() || half().is_eq() && floor.is_odd(),
            };
        if up { floor + T::one() } else { floor }
    }

    /// As `divide`, with the much quicker 64-bit division where it is enough.
    #[inline]
    fn divide_small(self, dividend: i128, divisor: i128) -> i128 {
        match (i64::try_from(dividend), i64::try_from(divisor)) {
            (Ok(dividend), Ok(divisor)) if dividend.min(divisor) > i64::MIN => {
                self.divide(&dividend, &divisor).into()
            }
            _ => self.divide(&dividend, &divisor),
        }
    }
}

fn power(exponent: u32) -> BigInt {
    POWERS.get(exponent as usize).map_or_else(|| BigInt::from(10).pow(exponent), |power| (*power).into())
}

#[inline]
fn multiply(a: i128, b: i128) -> Option<i128> {
    match (i64::try_from(a), i64::try_from(b)) {
        (Ok(a), Ok(b)) => Some(i128::from(a) * i128::from(b)),
        _ => a.checked_mul(b),
    }
}

#[inline]
fn shift(digits: i128, places: u32) -> Option<i128> {
    if places == 0 { Some(digits) } else { multiply(digits, *POWERS.get(places as usize)?) }
}

fn overflow() -> Error {
    Error::new("FOAR0002", format!("the number has more than {MAX_DIGITS} digits"))
}

impl Decimal {
    /// Zero.
    pub const ZERO: Self = Self::inline(0, 0);

    #[inline]
    const fn inline(digits: i128, scale: u8) -> Self {
        let high = ((digits >> 64) as i64) << 9 | (scale as i64) << 1 | 1;
        Self(Repr::Small(digits as u64, NonZeroI64::new(high).expect("the low bit is set")))
    }

    /// `digits`, divided by ten to the power of `scale`.
    #[inline]
    pub fn new(digits: i128, mut scale: u32) -> Self {
        let Ok(mut digits) = i64::try_from(digits) else { return Self::wide(digits, scale) };
        while scale > 0 && digits % 10 == 0 {
            digits /= 10;
            scale -= 1;
        }
        u8::try_from(scale)
            .map_or_else(|_| Self::wide(digits.into(), scale), |s| Self::inline(digits.into(), s))
    }

    fn wide(mut digits: i128, mut scale: u32) -> Self {
        for step in [8, 1] {
            while scale >= step && digits.trailing_zeros() >= step && digits % POWERS[step as usize] == 0 {
                digits /= POWERS[step as usize];
                scale -= step;
            }
        }
        match u8::try_from(scale) {
            Ok(scale) if matches!(digits >> (64 + 54), 0 | -1) => Self::inline(digits, scale),
            _ => Self(Repr::Big(Arc::new((digits.into(), scale)))),
        }
    }

    fn from_big(mut digits: BigInt, mut scale: u32) -> Self {
        for step in [19, 1] {
            let unit = 10_u64.pow(step);
            while scale >= step && digits.is_even() && (&digits % unit).is_zero() {
                digits /= unit;
                scale -= step;
            }
        }
        match digits.to_i128() {
            Some(digits) => Self::new(digits, scale),
            None => Self(Repr::Big(Arc::new((digits, scale)))),
        }
    }

    /// A result of arithmetic, held to [`MAX_DIGITS`].
    fn limited(digits: BigInt, scale: u32) -> Result<Self> {
        Self::from_big(digits, scale).round(MAX_DIGITS.into(), Rounding::HalfEven).checked()
    }

    /// The number, or `FOAR0002` if it has more than [`MAX_DIGITS`] before its point.
    #[inline]
    pub fn checked(self) -> Result<Self> {
        let is_too_long = |(digits, scale): &(BigInt, u32)| {
            // The count of bits decides, unless it is within a digit of the limit.
            let over = digits.bits() as f64 * std::f64::consts::LOG10_2 - f64::from(MAX_DIGITS + scale);
            over > 1.0 || over > -1.0 && digits.magnitude() >= power(MAX_DIGITS + scale).magnitude()
        };
        if matches!(&self.0, Repr::Big(big) if is_too_long(big)) { Err(overflow()) } else { Ok(self) }
    }

    #[inline]
    fn small(&self) -> Option<(i128, u32)> {
        match self.0 {
            Repr::Small(low, high) => {
                Some((i128::from(high.get() >> 9) << 64 | i128::from(low), self.scale()))
            }
            Repr::Big(_) => None,
        }
    }

    /// The digits at a scale that is no less than the number's own.
    fn big(&self, scale: u32) -> BigInt {
        if let (Repr::Big(big), true) = (&self.0, scale == self.scale()) {
            return big.0.clone();
        }
        let unit = power(scale - self.scale());
        match &self.0 {
            Repr::Big(big) => unit * &big.0,
            Repr::Small(..) => unit * self.small().unwrap_or_default().0,
        }
    }

    #[inline]
    fn aligned(&self, other: &Self) -> Option<(i128, i128, u32)> {
        let ((a, scale_a), (b, scale_b)) = (self.small()?, other.small()?);
        let scale = scale_a.max(scale_b);
        Some((shift(a, scale - scale_a)?, shift(b, scale - scale_b)?, scale))
    }

    fn aligned_big(&self, other: &Self) -> (BigInt, BigInt, u32) {
        let scale = self.scale().max(other.scale());
        (self.big(scale), other.big(scale), scale)
    }

    /// Reads the lexical form of `xs:decimal`, with no white space and at most [`MAX_DIGITS`] on
    /// each side of the point.
    pub fn parse(text: &str) -> Option<Self> {
        Self::read(text)?.ok()
    }

    /// `None` if the text is malformed, and an error if it has too many digits.
    #[inline]
    pub(crate) fn read(text: &str) -> Option<Result<Self>> {
        let mut rest = text;
        let negative = !lexical::eat(&mut rest, '+') && lexical::eat(&mut rest, '-');
        let whole = lexical::take_digits(&mut rest);
        let fraction = if lexical::eat(&mut rest, '.') { lexical::take_digits(&mut rest) } else { "" };
        let len = whole.len() + fraction.len();
        if !rest.is_empty() || len == 0 {
            return None;
        } else if whole.len().max(fraction.len()) > MAX_DIGITS as usize {
            return Some(Err(overflow()));
        }
        let digits = whole.bytes().chain(fraction.bytes());
        let value = if len <= 18 {
            let digits = digits.fold(0, |value, digit| value * 10 + i64::from(digit - b'0'));
            Self::new(digits.into(), fraction.len() as u32)
        } else {
            Self::from_big(BigInt::parse_bytes(&digits.collect::<Vec<_>>(), 10)?, fraction.len() as u32)
        };
        Some(Ok(if negative { value.negate() } else { value }))
    }

    /// The exact value of a finite double.
    pub fn from_f64(value: f64) -> Option<Self> {
        if value == 0.0 || !value.is_finite() {
            return value.is_finite().then_some(Self::ZERO);
        }
        let (mantissa, exponent, sign) = value.integer_decode();
        let zeros = mantissa.trailing_zeros();
        let digits = i128::from(mantissa >> zeros) * i128::from(sign);
        let exponent = i32::from(exponent) + zeros as i32;
        let places = exponent.unsigned_abs();
        Some(match exponent {
            0..=70 => Self::new(digits << places, 0),
            71.. => Self::from_big(BigInt::from(digits) << places, 0),
            -30..0 => Self::new(digits * 5_i128.pow(places), places),
            _ => Self::from_big(BigInt::from(5).pow(places) * digits, places),
        })
    }

    /// The number of digits after the point.
    #[inline]
    pub fn scale(&self) -> u32 {
        match &self.0 {
            Repr::Small(_, high) => ((high.get() >> 1) as u8).into(),
            Repr::Big(big) => big.1,
        }
    }

    /// Whether it has so few digits that hardly any other such number rounds to the same double.
    #[inline]
    pub fn is_short(&self) -> bool {
        self.small().is_some_and(|(digits, _)| digits.unsigned_abs() < 1 << 53)
    }

    /// Whether the number is zero.
    #[inline]
    pub fn is_zero(&self) -> bool {
        *self == Self::ZERO
    }

    /// Whether the number is less than zero.
    #[inline]
    pub fn is_negative(&self) -> bool {
        match &self.0 {
            Repr::Small(_, high) => high.is_negative(),
            Repr::Big(big) => big.0.is_negative(),
        }
    }

    /// The number, if it is whole and fits.
    #[inline]
    pub fn to_i64(&self) -> Option<i64> {
        self.small().filter(|(_, scale)| *scale == 0)?.0.try_into().ok()
    }

    /// The number, if it is whole and fits.
    pub fn to_i128(&self) -> Option<i128> {
        match &self.0 {
            Repr::Big(big) => big.0.to_i128(),
            Repr::Small(..) => self.small().map(|(digits, _)| digits),
        }
        .filter(|_| self.scale() == 0)
    }

    /// The nearest double.
    #[inline]
    pub fn to_f64(&self) -> f64 {
        match self.small() {
            // Both operands are exact, so the quotient is rounded once.
            Some((digits, scale @ ..=18)) if digits.unsigned_abs() < 1 << 53 => {
                digits as i64 as f64 / POWERS[scale as usize] as i64 as f64
            }
            Some((digits, 0)) => digits as f64,
            _ => self.to_string().parse().unwrap_or(f64::NAN),
        }
    }

    /// The nearest float.
    pub fn to_f32(&self) -> f32 {
        ecow::eco_format!("{self}").parse().unwrap_or(f32::NAN)
    }

    /// The number with the other sign.
    pub fn negate(&self) -> Self {
        match self.small() {
            Some((digits, scale)) => Self::new(-digits, scale),
            None => Self::from_big(-self.big(self.scale()), self.scale()),
        }
    }

    /// The number without its sign.
    pub fn abs(&self) -> Self {
        if self.is_negative() { self.negate() } else { self.clone() }
    }

    /// The sum.
    #[inline]
    pub fn plus(&self, other: &Self) -> Result<Self> {
        if let Some((a, b, scale)) = self.aligned(other)
            && let Some(sum) = a.checked_add(b)
        {
            return Ok(Self::new(sum, scale));
        }
        let (a, b, scale) = self.aligned_big(other);
        Self::limited(a + b, scale)
    }

    /// The difference.
    pub fn minus(&self, other: &Self) -> Result<Self> {
        self.plus(&other.negate())
    }

    /// The product.
    #[inline]
    pub fn times(&self, other: &Self) -> Result<Self> {
        let scale = self.scale() + other.scale();
        match self.small().zip(other.small()).and_then(|((a, _), (b, _))| multiply(a, b)) {
            Some(product) => Ok(Self::new(product, scale)),
            None => Self::limited(self.big(self.scale()) * other.big(other.scale()), scale),
        }
    }

    /// The quotient, to at least 18 digits after the point.
    pub fn divide(&self, other: &Self) -> Result<Self> {
        self.quotient(other, QUOTIENT_DIGITS + self.scale().saturating_sub(other.scale()), Rounding::HalfEven)
    }

    /// The quotient, rounded to so many digits after the point.
    pub fn quotient(&self, other: &Self, scale: u32, rounding: Rounding) -> Result<Self> {
        if other.is_zero() {
            return Err(Error::new("FOAR0001", "division by zero"));
        }
        if let Some((a, b, _)) = self.aligned(other)
            && let Some(a) = shift(a, scale)
        {
            return Ok(Self::new(rounding.divide_small(a, b), scale));
        }
        let (a, b, _) = self.aligned_big(other);
        Self::limited(rounding.divide(&(a * power(scale)), &b), scale)
    }

    /// What truncating division leaves.
    pub fn remainder(&self, other: &Self) -> Result<Self> {
        self.minus(&self.quotient(other, 0, Rounding::Truncate)?.times(other)?)
    }

    /// The number rounded to so many digits after the point; if negative, to so many zeros before it.
    pub fn round(&self, precision: i64, rounding: Rounding) -> Self {
        // Coarser than this, every number is nearest to zero.
        let precision = precision.max(-i64::from(MAX_DIGITS) - 2);
        if precision >= self.scale().into() {
            return self.clone();
        }
        let dropped = (i64::from(self.scale()) - precision) as u32;
        let (scale, zeros) = (precision.max(0) as u32, (-precision).max(0) as u32);
        if let Some((digits, _)) = self.small()
            && let Some(unit) = POWERS.get(dropped as usize)
            && let Some(digits) = shift(rounding.divide_small(digits, *unit), zeros)
        {
            return Self::new(digits, scale);
        }
        Self::from_big(rounding.divide(&self.big(self.scale()), &power(dropped)) * power(zeros), scale)
    }
}

impl From<i64> for Decimal {
    #[inline]
    fn from(value: i64) -> Self {
        Self::inline(value.into(), 0)
    }
}

impl From<Decimal> for String {
    fn from(value: Decimal) -> Self {
        value.to_string()
    }
}

impl TryFrom<String> for Decimal {
    type Error = &'static str;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        Self::parse(&text).ok_or("not a decimal number")
    }
}

impl Ord for Decimal {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        if let Some((a, b, _)) = self.aligned(other) {
            return a.cmp(&b);
        }
        let (a, b, _) = self.aligned_big(other);
        a.cmp(&b)
    }
}

impl PartialOrd for Decimal {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut buffer, long);
        let digits = if let Some((digits, _)) = self.small() {
            buffer = itoa::Buffer::new();
            buffer.format(digits.unsigned_abs())
        } else {
            long = self.big(self.scale()).magnitude().to_string();
            &long
        };
        let scale = self.scale() as usize;
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
        if self.is_negative() {
            f.write_str("-")?;
        }
        f.write_str(if whole.is_empty() { "0" } else { whole })?;
        if scale > 0 {
            f.write_str(".")?;
            (fraction.len()..scale).try_for_each(|_| f.write_str("0"))?;
        }
        f.write_str(fraction)
    }
}

impl fmt::Debug for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
