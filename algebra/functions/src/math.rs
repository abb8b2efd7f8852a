//! The `math:` functions.

use axml_xdm::{Result, Sequence};

use crate::args::Args;
use crate::{Declaration, declare};

pub(crate) const FUNCTIONS: &[Declaration] = &[
    declare("math:pi() as xs:double", |_, _| Ok(std::f64::consts::PI.into())),
    declare("math:exp($arg as xs:double?) as xs:double?", |_, args| apply(args, f64::exp)),
    declare("math:exp10($arg as xs:double?) as xs:double?", |_, args| apply(args, |x| 10_f64.powf(x))),
    declare("math:log($arg as xs:double?) as xs:double?", |_, args| apply(args, f64::ln)),
    declare("math:log10($arg as xs:double?) as xs:double?", |_, args| apply(args, f64::log10)),
    declare("math:pow($x as xs:double?, $y as xs:numeric) as xs:double?", |_, args| {
        apply(args, |x| x.powf(args.double(1)))
    }),
    declare("math:sqrt($arg as xs:double?) as xs:double?", |_, args| apply(args, f64::sqrt)),
    declare("math:sin($angle as xs:double?) as xs:double?", |_, args| apply(args, f64::sin)),
    declare("math:cos($angle as xs:double?) as xs:double?", |_, args| apply(args, f64::cos)),
    declare("math:tan($angle as xs:double?) as xs:double?", |_, args| apply(args, f64::tan)),
    declare("math:asin($arg as xs:double?) as xs:double?", |_, args| apply(args, f64::asin)),
    declare("math:acos($arg as xs:double?) as xs:double?", |_, args| apply(args, f64::acos)),
    declare("math:atan($arg as xs:double?) as xs:double?", |_, args| apply(args, f64::atan)),
    declare("math:atan2($y as xs:double, $x as xs:double) as xs:double", |_, args| {
        apply(args, |y| y.atan2(args.double(1)))
    }),
];

fn apply(args: &[Sequence], function: impl Fn(f64) -> f64) -> Result<Sequence> {
    Ok(args.optional_double(0).map(function).into())
}
