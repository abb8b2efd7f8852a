//! The built-in simple types and their hierarchy.

use std::fmt;

use axml_tree::Name;
use serde::{Deserialize, Serialize};

use crate::ns;

macro_rules! atomic_types {
    ($($variant:ident $local:literal < $parent:ident,)*) => {
        /// A built-in atomic, union or list type.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum AtomicType {
            $(#[doc = concat!("`xs:", $local, "`")] $variant,)*
        }

        impl AtomicType {
            /// The type with this local name in the `xs` namespace.
            pub fn from_local(local: &str) -> Option<Self> {
                match local {
                    $($local => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// The name without its prefix.
            pub fn local(self) -> &'static str {
                match self {
                    $(Self::$variant => $local,)*
                }
            }

            /// The type that this one restricts; `xs:anyAtomicType` is its own.
            #[inline]
            pub fn parent(self) -> Self {
                match self {
                    $(Self::$variant => Self::$parent,)*
                }
            }
        }
    };
}

atomic_types! {
    AnyAtomic "anyAtomicType" < AnyAtomic,
    Untyped "untypedAtomic" < AnyAtomic,
    String "string" < AnyAtomic,
    NormalizedString "normalizedString" < String,
    Token "token" < NormalizedString,
    Language "language" < Token,
    NmToken "NMTOKEN" < Token,
    Name "Name" < Token,
    NcName "NCName" < Name,
    Id "ID" < NcName,
    IdRef "IDREF" < NcName,
    Entity "ENTITY" < NcName,
    AnyUri "anyURI" < AnyAtomic,
    Boolean "boolean" < AnyAtomic,
    Numeric "numeric" < AnyAtomic,
    Double "double" < Numeric,
    Float "float" < Numeric,
    Decimal "decimal" < Numeric,
    Integer "integer" < Decimal,
    NonPositiveInteger "nonPositiveInteger" < Integer,
    NegativeInteger "negativeInteger" < NonPositiveInteger,
    Long "long" < Integer,
    Int "int" < Long,
    Short "short" < Int,
    Byte "byte" < Short,
    NonNegativeInteger "nonNegativeInteger" < Integer,
    PositiveInteger "positiveInteger" < NonNegativeInteger,
    UnsignedLong "unsignedLong" < NonNegativeInteger,
    UnsignedInt "unsignedInt" < UnsignedLong,
    UnsignedShort "unsignedShort" < UnsignedInt,
    UnsignedByte "unsignedByte" < UnsignedShort,
    Duration "duration" < AnyAtomic,
    YearMonthDuration "yearMonthDuration" < Duration,
    DayTimeDuration "dayTimeDuration" < Duration,
    DateTime "dateTime" < AnyAtomic,
    DateTimeStamp "dateTimeStamp" < DateTime,
    Date "date" < AnyAtomic,
    Time "time" < AnyAtomic,
    GYearMonth "gYearMonth" < AnyAtomic,
    GYear "gYear" < AnyAtomic,
    GMonthDay "gMonthDay" < AnyAtomic,
    GDay "gDay" < AnyAtomic,
    GMonth "gMonth" < AnyAtomic,
    HexBinary "hexBinary" < AnyAtomic,
    Base64Binary "base64Binary" < AnyAtomic,
    QName "QName" < AnyAtomic,
    Notation "NOTATION" < AnyAtomic,
    Error "error" < AnyAtomic,
    NmTokens "NMTOKENS" < AnyAtomic,
    IdRefs "IDREFS" < AnyAtomic,
    Entities "ENTITIES" < AnyAtomic,
}

impl AtomicType {
    /// The type with this name.
    pub fn from_name(name: &Name) -> Option<Self> {
        Self::from_local(name.local()).filter(|_| name.uri() == ns::XS)
    }

    /// The name, with the prefix `xs`.
    pub fn name(self) -> Name {
        Name::new("xs", ns::XS, self.local())
    }

    /// Whether every value of this type is one of `other`.
    #[inline]
    pub fn is_subtype_of(self, other: Self) -> bool {
        let mut ancestor = self;
        while ancestor != other {
            if ancestor == Self::AnyAtomic {
                // `xs:error` has no values.
                return self == Self::Error;
            }
            ancestor = ancestor.parent();
        }
        true
    }

    /// The primitive type that this one derives from: `xs:decimal` for integers.
    pub fn primitive(self) -> Self {
        match self.parent() {
            Self::AnyAtomic | Self::Numeric => self,
            parent => parent.primitive(),
        }
    }

    /// Whether the values are numbers.
    pub fn is_numeric(self) -> bool {
        self != Self::Error && self.is_subtype_of(Self::Numeric)
    }

    /// Whether nothing can be cast to the type, which so has no constructor function.
    pub fn is_abstract(self) -> bool {
        matches!(self, Self::AnyAtomic | Self::Notation)
    }

    /// The members' type, for a list type. A list type is a cast target but not an item type.
    pub fn list_member(self) -> Option<Self> {
        match self {
            Self::NmTokens => Some(Self::NmToken),
            Self::IdRefs => Some(Self::IdRef),
            Self::Entities => Some(Self::Entity),
            _ => None,
        }
    }
}

impl fmt::Display for AtomicType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "xs:{}", self.local())
    }
}
