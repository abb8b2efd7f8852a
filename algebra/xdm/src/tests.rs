//! Properties of atomic values, on seeded random inputs.

use fastrand::Rng;
use num_bigint::BigInt;

use crate::AtomicType as T;
use crate::*;

fn digits(rng: &mut Rng) -> String {
    let len = *rng.choice(&[1, 2, 9, 18, 19, 20, 28, 35, 36, 37, 38, 39, 45]).unwrap();
    (0..len).map(|_| *rng.choice(&['0', '0', '1', '5', '7', '9', '9']).unwrap()).collect()
}

fn decimal(rng: &mut Rng) -> Decimal {
    let mut text = digits(rng);
    text.insert(rng.usize(..=text.len()), '.');
    Decimal::parse(&format!("{}{text}", if rng.bool() { "-" } else { "" })).unwrap()
}

/// The number times 10^100, read from its text.
fn fixed(number: &Decimal) -> BigInt {
    let text = number.to_string();
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    format!("{whole}{fraction:0<100}").parse().unwrap()
}

#[test]
fn values_are_three_words() {
    assert_eq!([size_of::<Atomic>(), size_of::<Item>(), size_of::<Sequence>()], [24; 3]);
}

#[test]
fn decimals_agree_with_fixed_point_integers() {
    let mut rng = Rng::with_seed(3);
    let one = fixed(&1.into());
    for _ in 0..1500 {
        let (a, b) = (decimal(&mut rng), decimal(&mut rng));
        let (x, y) = (fixed(&a), fixed(&b));
        assert_eq!(a.cmp(&b), x.cmp(&y));
        assert_eq!(fixed(&a.plus(&b).unwrap()), &x + &y);
        assert_eq!(a.plus(&b).unwrap().minus(&b).unwrap(), a);
        assert_eq!(fixed(&a.times(&b).unwrap()) * &one, &x * &y);
        assert_eq!(a.to_f64(), a.to_string().parse::<f64>().unwrap());
        assert_eq!(Decimal::from_f64(a.to_f64()).unwrap().to_f64(), a.to_f64());
        if !b.is_zero() {
            assert_eq!(fixed(&a.remainder(&b).unwrap()), &x % &y);
            let error = fixed(&a.divide(&b).unwrap()) - &x * &one / &y;
            assert!(error.magnitude() * 2_000_000_000_000_000_000_u64 <= *one.magnitude(), "{a} div {b}");
        }
    }
}

#[test]
fn each_day_follows_the_last() {
    let mut before = Moment::from_unix(-800_000 * 86_400, 0, 0).date();
    for day in (-799_999..-650_000).chain([0]) {
        let moment = Moment::from_unix(day * 86_400, 0, 0);
        assert_eq!(Moment::new(moment.date(), moment.time(), Some(0)), Some(moment));
        assert!(moment.date() > before);
        before = moment.date();
    }
    assert_eq!(before, (1970, 1, 1));
}

const SAMPLES: &[(T, &str)] = &[
    (T::Untyped, " a "),
    (T::Token, "a b"),
    (T::AnyUri, "urn:x"),
    (T::Boolean, "true"),
    (T::Integer, "-9223372036854775809"),
    (T::UnsignedByte, "255"),
    (T::Decimal, "-0.000000000000000000000000000000000000000000123"),
    (T::Float, "1.0E-7"),
    (T::Double, "-0"),
    (T::Double, "1.7976931348623157E308"),
    (T::DateTime, "-0044-03-15T12:30:00.000000001-14:00"),
    (T::Date, "123456-02-29Z"),
    (T::Time, "23:59:59.5+05:30"),
    (T::GYearMonth, "0000-02"),
    (T::GYear, "1999Z"),
    (T::GMonthDay, "--02-29"),
    (T::GMonth, "--12-01:00"),
    (T::GDay, "---31"),
    (T::Duration, "-P1Y2M3DT4H5M6.7S"),
    (T::YearMonthDuration, "P0M"),
    (T::DayTimeDuration, "PT0.001S"),
    (T::HexBinary, "00FF"),
    (T::Base64Binary, "AP8="),
];

#[test]
fn canonical_forms_and_serde_give_values_back() {
    for &(kind, text) in SAMPLES {
        let value = from_text(text, kind).unwrap();
        let back: Atomic = postcard::from_bytes(&postcard::to_stdvec(&value).unwrap()).unwrap();
        assert_eq!((back.kind(), back.to_string().as_str()), (kind, text));
        assert_eq!(back, value);
    }
}

#[test]
fn damaged_text_is_refused_or_read_as_what_it_prints() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..20_000 {
        let (kind, text) = *rng.choice(SAMPLES).unwrap();
        let mut text: Vec<_> = text.chars().collect();
        let at = rng.usize(..text.len());
        let noise: Vec<_> = (0..rng.usize(..3))
            .map(|_| rng.choice("09-+:.TZé ".chars().collect::<Vec<_>>()).unwrap())
            .collect();
        text.splice(at..at + rng.usize(..2), noise);
        if let Ok(value) = from_text(&String::from_iter(text), kind) {
            assert_eq!(from_text(&value.to_string(), kind).unwrap(), value);
        }
    }
}

#[test]
fn sort_keys_agree_with_pairwise_order() {
    let mut rng = Rng::with_seed(5);
    let makers: [fn(&mut Rng) -> Atomic; 5] = [
        |rng| rng.i64(-5..5).into(),
        |rng| if rng.bool() { rng.i64(..).into() } else { decimal(rng).into() },
        |rng| {
            (*rng.choice(&[f64::NAN, -0.0, 0.0, -1.5, 2.0, f64::INFINITY, f64::NEG_INFINITY]).unwrap()).into()
        },
        |rng| format!("id{}", &digits(rng)[1..]).into(),
        |rng| Atomic::Moment(T::DateTime, Moment::from_unix(2_000_000_000, rng.u32(..9), rng.i16(-60..60))),
    ];
    for make in makers {
        let keys: Vec<_> = (0..300).map(|_| (rng.u8(..20) > 0).then(|| make(&mut rng))).collect();
        let mut wanted: Vec<_> = (0..keys.len()).collect();
        wanted.sort_by(|&a, &b| match (&keys[b], &keys[a]) {
            (Some(b), Some(a)) => sort_order(b, a, &Collation::Codepoint, 0).unwrap(),
            (b, a) => b.is_some().cmp(&a.is_some()),
        });
        let column = SortKeys::new(keys, &Collation::Codepoint, 0, false).unwrap();
        assert_eq!(SortKeys::sort(&[(column, true)]).collect::<Vec<_>>(), wanted);
    }
}

#[test]
fn held_items_end_at_their_limit() {
    assert!(hold(100_000_000).is_ok());
    let refusal = hold(100_000_001).unwrap_err();
    assert!(refusal.is("XPDY0130") && refusal.is_fatal());
}

#[test]
fn a_number_ends_at_its_last_digit() {
    let nines = "9".repeat(100_000);
    let most = Decimal::parse(&nines).unwrap();
    assert_eq!(most.plus(&0.into()).unwrap(), most);
    assert!(most.plus(&1.into()).unwrap_err().is("FOAR0002"));
    for (text, kind) in [(format!("{nines}9"), T::Integer), (format!("0.{nines}9"), T::Decimal)] {
        assert!(from_text(&text, kind).unwrap_err().is("FOAR0002"));
    }
}

#[test]
fn long_decimals_that_are_near_each_other_hash_apart() {
    let near = |n| crate::key::key_hash(&Decimal::new(10_i128.pow(25) + n, 25).into());
    assert_eq!((1..=100).map(near).collect::<std::collections::BTreeSet<_>>().len(), 100);
}

#[test]
fn a_comparison_of_endlessly_many_members_can_be_stopped() {
    let endless = (0..100).fold(Sequence::empty(), |half, _| Array::new(vec![half.clone(), half]).into());
    let mut left = 1000;
    let tick = || {
        left -= 1;
        if left > 0 { Ok(()) } else { Err(Error::axml("cancelled", "stopped")) }
    };
    let outcome =
        DeepEqual { collation: &Collation::Codepoint, timezone: 0, tick }.sequences(&endless, &endless);
    assert_eq!(outcome.unwrap_err().code_text(), "axml:cancelled");
}
