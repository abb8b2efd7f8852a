//! Functions that format numbers, dates and times by a picture, and read the dates of the Internet.

mod date;
mod digits;
mod english;
mod ietf;
mod integer;
mod marker;
mod number;
mod picture;
mod timezone;

use std::cell::RefCell;
use std::rc::Rc;
use std::thread::LocalKey;

use axml_xdm::{Result, Str};

use crate::{Declaration, declare};

pub(crate) const FUNCTIONS: &[Declaration] = &[
    declare(
        "fn:format-integer($value as xs:integer?, $picture as xs:string[, $lang as xs:string?]) as xs:string",
        integer::format_integer,
    ),
    declare(
        "fn:format-number($value as xs:numeric?, $picture as xs:string[, $decimal-format-name as xs:string?]) as xs:string",
        number::format_number,
    ),
    declare("fn:format-dateTime($value as xs:dateTime?, $picture as xs:string) as xs:string?", date::format),
    declare(
        "fn:format-dateTime($value as xs:dateTime?, $picture as xs:string, $language as xs:string?, $calendar as xs:string?, $place as xs:string?) as xs:string?",
        date::format,
    ),
    declare("fn:format-date($value as xs:date?, $picture as xs:string) as xs:string?", date::format),
    declare(
        "fn:format-date($value as xs:date?, $picture as xs:string, $language as xs:string?, $calendar as xs:string?, $place as xs:string?) as xs:string?",
        date::format,
    ),
    declare("fn:format-time($value as xs:time?, $picture as xs:string) as xs:string?", date::format),
    declare(
        "fn:format-time($value as xs:time?, $picture as xs:string, $language as xs:string?, $calendar as xs:string?, $place as xs:string?) as xs:string?",
        date::format,
    ),
    declare("fn:parse-ietf-date($value as xs:string?) as xs:dateTime?", ietf::parse_ietf_date),
];

/// The last few pictures that a thread has read, each with what else its meaning depends on.
type Recent<K, T> = RefCell<Vec<(Str, K, Rc<T>)>>;

fn cached<K: Clone + PartialEq, T>(
    recent: &'static LocalKey<Recent<K, T>>,
    picture: &str,
    setting: &K,
    read: impl FnOnce() -> Result<T>,
) -> Result<Rc<T>> {
    const KEPT: usize = 16;
    recent.with_borrow_mut(|recent| {
        if let Some((.., known)) = recent.iter().find(|(text, key, _)| text == picture && key == setting) {
            return Ok(known.clone());
        }
        let new =
            Rc::new(read().map_err(|error| {
                error.within(format_args!("in the picture {}", axml_xdm::quoted(picture)))
            })?);
        recent.truncate(KEPT - 1);
        recent.insert(0, (picture.into(), setting.clone(), new.clone()));
        Ok(new)
    })
}
