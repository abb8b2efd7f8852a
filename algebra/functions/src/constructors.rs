//! The constructor function of each type, which is a cast.

use axml_xdm::{AtomicType, cast_sequence};

use crate::{Declaration, declare};

macro_rules! constructors {
    ($($local:literal $kind:ident,)*; $($list:literal $members:literal $list_kind:ident,)*) => {
        pub(crate) const FUNCTIONS: &[Declaration] = &[
            $(constructors!($local, concat!($local, "?"), $kind),)*
            $(constructors!($list, $members, $list_kind),)*
        ];
    };
    ($local:literal, $result:expr, $kind:ident) => {
        declare(concat!("xs:", $local, "($arg as xs:anyAtomicType?) as xs:", $result), |context, args| {
            cast_sequence(&args[0], AtomicType::$kind, true, context.statics())
        })
    };
}

constructors! {
    "untypedAtomic" Untyped,
    "string" String,
    "normalizedString" NormalizedString,
    "token" Token,
    "language" Language,
    "NMTOKEN" NmToken,
    "Name" Name,
    "NCName" NcName,
    "ID" Id,
    "IDREF" IdRef,
    "ENTITY" Entity,
    "anyURI" AnyUri,
    "boolean" Boolean,
    "numeric" Numeric,
    "double" Double,
    "float" Float,
    "decimal" Decimal,
    "integer" Integer,
    "nonPositiveInteger" NonPositiveInteger,
    "negativeInteger" NegativeInteger,
    "long" Long,
    "int" Int,
    "short" Short,
    "byte" Byte,
    "nonNegativeInteger" NonNegativeInteger,
    "positiveInteger" PositiveInteger,
    "unsignedLong" UnsignedLong,
    "unsignedInt" UnsignedInt,
    "unsignedShort" UnsignedShort,
    "unsignedByte" UnsignedByte,
    "duration" Duration,
    "yearMonthDuration" YearMonthDuration,
    "dayTimeDuration" DayTimeDuration,
    "dateTime" DateTime,
    "dateTimeStamp" DateTimeStamp,
    "date" Date,
    "time" Time,
    "gYearMonth" GYearMonth,
    "gYear" GYear,
    "gMonthDay" GMonthDay,
    "gDay" GDay,
    "gMonth" GMonth,
    "hexBinary" HexBinary,
    "base64Binary" Base64Binary,
    "QName" QName,
    "error" Error,
    ;
    "NMTOKENS" "NMTOKEN*" NmTokens,
    "IDREFS" "IDREF*" IdRefs,
    "ENTITIES" "ENTITY*" Entities,
}
