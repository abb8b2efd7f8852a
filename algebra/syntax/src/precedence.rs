//! How tightly the forms of expression bind.

use axml_xdm::Arithmetic;

use crate::BinaryOp;

/// The levels of the grammar, loosest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Precedence {
    Single,
    Or,
    And,
    Comparison,
    Concat,
    Range,
    Additive,
    Multiplicative,
    Union,
    Intersect,
    Unary,
    Map,
    Path,
    Step,
    Postfix,
}

impl Precedence {
    /// The level of a right operand.
    pub(crate) fn tighter(self) -> Self {
        use Precedence::*;
        const AFTER_SINGLE: [Precedence; 15] = [
            Or,
            And,
            Comparison,
            Concat,
            Range,
            Additive,
            Multiplicative,
            Union,
            Intersect,
            Unary,
            Map,
            Path,
            Step,
            Postfix,
            Postfix,
        ];
        AFTER_SINGLE[self as usize]
    }

    /// Whether an expression of this level may be the left operand of another.
    pub(crate) fn chains(self) -> bool {
        !matches!(self, Self::Comparison | Self::Range)
    }
}

impl BinaryOp {
    pub(crate) fn precedence(self) -> Precedence {
        match self {
            Self::Or => Precedence::Or,
            Self::And => Precedence::And,
            Self::Value(_) | Self::General(_) | Self::Is | Self::Precedes | Self::Follows => {
                Precedence::Comparison
            }
            Self::Range => Precedence::Range,
            Self::Arithmetic(Arithmetic::Add | Arithmetic::Subtract) => Precedence::Additive,
            Self::Arithmetic(_) => Precedence::Multiplicative,
            Self::Union => Precedence::Union,
            Self::Intersect | Self::Except => Precedence::Intersect,
        }
    }

    /// The operator as written.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Or => "or",
            Self::And => "and",
            Self::Value(op) => op.keyword(),
            Self::General(op) => op.symbol(),
            Self::Is => "is",
            Self::Precedes => "<<",
            Self::Follows => ">>",
            Self::Range => "to",
            Self::Arithmetic(op) => op.symbol(),
            Self::Union => "|",
            Self::Intersect => "intersect",
            Self::Except => "except",
        }
    }
}
