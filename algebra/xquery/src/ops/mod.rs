//! The operators that expressions compile to.

pub mod append;
pub mod arithmetic;
pub mod basic;
pub mod branch;
pub mod builtin;
pub mod collection;
pub mod compare;
pub mod construct;
pub mod content;
pub mod function;
pub mod group;
pub mod item_function;
pub mod join;
pub mod keys;
pub mod leaf;
pub mod lending;
pub mod lookup;
pub mod names;
pub mod order;
pub mod path;
pub mod scalar;
pub mod statistic;
pub mod thinned;
pub mod tuples;
pub mod types;
pub mod window;

use axml_syntax::Span;
use axml_xdm::Result;

/// Gives an error the place of the expression that raised it.
pub trait At {
    fn at(self, span: &Span) -> Self;
}

impl<T> At for Result<T> {
    #[inline]
    fn at(self, span: &Span) -> Self {
        self.map_err(|error| error.at(span.clone()))
    }
}

/// Implements `eval` and `streams` for an operator that implements `each`.
macro_rules! streaming {
    () => {
        fn eval(&self, cx: &$crate::runtime::Cx) -> axml_xdm::Result<axml_xdm::Sequence> {
            $crate::runtime::collect(self, cx)
        }

        fn streams(&self) -> bool {
            true
        }
    };
}
pub(crate) use streaming;

/// Implements `eval` and `each` for an operator that implements `ebv`.
macro_rules! boolean {
    () => {
        fn eval(&self, cx: &$crate::runtime::Cx) -> axml_xdm::Result<axml_xdm::Sequence> {
            self.ebv(cx).map(Into::into)
        }

        fn each(
            &self,
            cx: &$crate::runtime::Cx,
            each: $crate::runtime::Each,
        ) -> axml_xdm::Result<$crate::runtime::Flow> {
            each($crate::runtime::Lent::Other(&self.ebv(cx)?.into()))
        }
    };
}
pub(crate) use boolean;

/// Implements `eval` and `each` for an operator that implements `atom`.
macro_rules! atomic {
    () => {
        fn eval(&self, cx: &$crate::runtime::Cx) -> axml_xdm::Result<axml_xdm::Sequence> {
            self.atom(cx).map(Into::into)
        }

        fn each(
            &self,
            cx: &$crate::runtime::Cx,
            each: $crate::runtime::Each,
        ) -> axml_xdm::Result<$crate::runtime::Flow> {
            let Some(atom) = self.atom(cx)? else { return Ok($crate::runtime::Flow::More) };
            each($crate::runtime::Lent::Other(&atom.into()))
        }
    };
}
pub(crate) use atomic;

/// Implements `eval`, `each`, `atom` and `store` for an operator that implements `number`.
macro_rules! numeric {
    () => {
        fn eval(&self, cx: &$crate::runtime::Cx) -> axml_xdm::Result<axml_xdm::Sequence> {
            let mut other = axml_xdm::Sequence::empty();
            match self.number(cx, &mut other)? {
                Some(number) => Ok(number.into()),
                None => Ok(other),
            }
        }

        fn each(
            &self,
            cx: &$crate::runtime::Cx,
            each: $crate::runtime::Each,
        ) -> axml_xdm::Result<$crate::runtime::Flow> {
            let mut other = axml_xdm::Sequence::empty();
            match self.number(cx, &mut other)? {
                Some(number) => each($crate::runtime::Lent::Other(&number.into())),
                None => $crate::runtime::Lent::each_of(&other, each),
            }
        }

        fn atom(&self, cx: &$crate::runtime::Cx) -> axml_xdm::Result<Option<axml_xdm::Atomic>> {
            let mut other = axml_xdm::Sequence::empty();
            match self.number(cx, &mut other)? {
                Some(number) => Ok(Some(number.into())),
                None => other.atomize_optional(),
            }
        }

        fn store(
            &self,
            cx: &$crate::runtime::Cx,
            variable: &mut $crate::runtime::Held,
        ) -> axml_xdm::Result<()> {
            let mut other = axml_xdm::Sequence::empty();
            match self.number(cx, &mut other)? {
                Some(number) => variable.set_number(number),
                None => *variable = $crate::runtime::Held::Value(other),
            }
            Ok(())
        }
    };
}
pub(crate) use numeric;
