//! Expressions, from the comma down to the simple map.

use axml_xdm::{Arithmetic, Comparison, Result};

use super::Parser;
use crate::precedence::Precedence;
use crate::{BinaryOp, Expr, ExprKind};

/// A run of `and`, `or` or `|` with more operands than this is a balanced tree.
const LONGEST_CHAIN: usize = 32;

impl Parser<'_> {
    pub(super) fn expr(&mut self) -> Result<Expr> {
        let start = self.pos;
        let members = self.commas(Self::single)?;
        Ok(self.sequence(members, start))
    }

    pub(super) fn sequence(&self, members: Vec<Expr>, start: usize) -> Expr {
        match <[Expr; 1]>::try_from(members) {
            Ok([only]) => only,
            Err(members) => self.node(ExprKind::Sequence(members), start),
        }
    }

    /// An expression with no comma outside brackets.
    pub(super) fn single(&mut self) -> Result<Expr> {
        self.nested(|parser| {
            let start = parser.pos;
            match parser.scoped(Self::keyword_expr)? {
                Some(kind) => Ok(parser.node(kind, start)),
                None => parser.binary(Precedence::Or),
            }
        })
    }

    /// A keyword and the expression after it.
    pub(super) fn after(&mut self, word: &str) -> Result<Expr> {
        self.expect_word(word)?;
        self.single()
    }

    /// `:= value`
    pub(super) fn assigned(&mut self) -> Result<Expr> {
        self.expect(":=")?;
        self.single()
    }

    /// An expression between brackets, which may not be empty.
    pub(super) fn bracketed(&mut self, [open, close]: [&str; 2]) -> Result<Expr> {
        self.expect(open)?;
        let inner = self.expr()?;
        self.expect(close).map(|()| inner)
    }

    /// `{ ... }`, which may be empty.
    pub(super) fn enclosed_raw(&mut self) -> Result<Expr> {
        let start = self.pos;
        self.expect("{")?;
        let inner = if self.at("}") { Expr::empty(self.span(start)) } else { self.expr()? };
        self.expect_raw("}")?;
        Ok(inner)
    }

    pub(super) fn enclosed(&mut self) -> Result<Expr> {
        self.enclosed_raw().inspect(|_| self.advance(0))
    }

    fn keyword_expr(&mut self) -> Result<Option<ExprKind>> {
        let word = self.word();
        let next = self.token_after(self.pos + word.len());
        let kind = match (word, self.byte(next), self.word_at(next)) {
            ("for" | "let", b'$', _) | ("for", _, "tumbling" | "sliding") => self.flwor(),
            ("some" | "every", b'$', _) => {
                self.advance(word.len());
                self.quantified(word == "every")
            }
            ("if", b'(', _) => self.conditional(),
            ("switch", b'(', _) => self.switch(),
            ("typeswitch", b'(', _) => self.typeswitch(),
            ("try", b'{', _) => self.try_catch(),
            ("copy", b'$', _) => self.copy(),
            ("insert" | "delete", _, "node" | "nodes")
            | ("replace" | "rename", _, "node")
            | ("replace", _, "value") => self.update(),
            _ => return Ok(None),
        };
        kind.map(Some)
    }

    /// The operator that comes next, if it is not `||`, and its length.
    fn operator(&self) -> Option<(BinaryOp, usize)> {
        use BinaryOp::{Follows, General, Precedes, Union, Value};
        Some(match (self.peek(), self.byte(self.pos + 1)) {
            (b'=', b'>') | (b'|', b'|') => return None,
            (b'=', _) => (General(Comparison::Eq), 1),
            (b'!', b'=') => (General(Comparison::Ne), 2),
            (b'<', b'<') => (Precedes, 2),
            (b'<', b'=') => (General(Comparison::Le), 2),
            (b'<', _) => (General(Comparison::Lt), 1),
            (b'>', b'>') => (Follows, 2),
            (b'>', b'=') => (General(Comparison::Ge), 2),
            (b'>', _) => (General(Comparison::Gt), 1),
            (b'+', _) => (BinaryOp::Arithmetic(Arithmetic::Add), 1),
            (b'-', _) => (BinaryOp::Arithmetic(Arithmetic::Subtract), 1),
            (b'*', _) => (BinaryOp::Arithmetic(Arithmetic::Multiply), 1),
            (b'|', _) => (Union, 1),
            _ => {
                let word = self.word();
                let op = match word {
                    "or" => BinaryOp::Or,
                    "and" => BinaryOp::And,
                    "eq" => Value(Comparison::Eq),
                    "ne" => Value(Comparison::Ne),
                    "lt" => Value(Comparison::Lt),
                    "le" => Value(Comparison::Le),
                    "gt" => Value(Comparison::Gt),
                    "ge" => Value(Comparison::Ge),
                    "is" => BinaryOp::Is,
                    "to" => BinaryOp::Range,
                    "div" => BinaryOp::Arithmetic(Arithmetic::Divide),
                    "idiv" => BinaryOp::Arithmetic(Arithmetic::IntegerDivide),
                    "mod" => BinaryOp::Arithmetic(Arithmetic::Modulo),
                    "union" => Union,
                    "intersect" => BinaryOp::Intersect,
                    "except" => BinaryOp::Except,
                    _ => return None,
                };
                (op, word.len())
            }
        })
    }

    /// An expression whose operators bind at least as tightly as `least`.
    fn binary(&mut self, least: Precedence) -> Result<Expr> {
        let start = self.pos;
        let mut lhs = self.typed()?;
        let mut most = Precedence::Postfix;
        loop {
            if least <= Precedence::Concat && self.at("||") {
                let mut args = vec![lhs];
                while self.eat("||") {
                    args.push(self.nested(|parser| parser.binary(Precedence::Range))?);
                }
                lhs = self.wrap(Expr::call("concat", args, 0..0).kind, start)?;
                most = Precedence::Concat;
                continue;
            }
            let Some((op, len)) = self.operator().filter(|(op, _)| op.precedence() >= least) else {
                return Ok(lhs);
            };
            let level = op.precedence();
            if level > most || level == most && !level.chains() {
                return Err(
                    self.syntax_error("comparisons and ranges do not chain: add parentheses or `and`")
                );
            }
            most = level;
            let mut operands = vec![lhs];
            self.advance(len);
            operands.push(self.nested(|parser| parser.binary(level.tighter()))?);
            let associative = matches!(op, BinaryOp::Or | BinaryOp::And | BinaryOp::Union);
            while let Some((_, len)) = self.operator().filter(|(next, _)| associative && *next == op) {
                self.advance(len);
                operands.push(self.nested(|parser| parser.binary(level.tighter()))?);
            }
            self.height +=
                operands.len().min(LONGEST_CHAIN) + (operands.len() / LONGEST_CHAIN + 1).ilog2() as usize - 2;
            lhs = self.wrap(combine(op, operands).kind, start)?;
        }
    }

    /// An operand, then `=>`, `cast as`, `castable as`, `treat as` and `instance of`.
    fn typed(&mut self) -> Result<Expr> {
        let start = self.pos;
        let mut operand = self.unary()?;
        while self.eat("=>") {
            let kind = self.arrow(operand)?;
            operand = self.wrap(kind, start)?;
        }
        if self.eat_words(&["cast", "as"]) {
            let kind = ExprKind::Cast(operand.into(), self.cast_target()?);
            operand = self.wrap(kind, start)?;
        }
        if self.eat_words(&["castable", "as"]) {
            let kind = ExprKind::Castable(operand.into(), self.cast_target()?);
            operand = self.wrap(kind, start)?;
        }
        if self.eat_words(&["treat", "as"]) {
            let kind = ExprKind::Treat(operand.into(), self.sequence_type()?.into());
            operand = self.wrap(kind, start)?;
        }
        if self.eat_words(&["instance", "of"]) {
            let kind = ExprKind::InstanceOf(operand.into(), self.sequence_type()?.into());
            operand = self.wrap(kind, start)?;
        }
        Ok(operand)
    }

    fn unary(&mut self) -> Result<Expr> {
        let start = self.pos;
        let mut sign = None;
        while let byte @ (b'-' | b'+') = self.peek() {
            sign = Some(sign.unwrap_or(false) ^ (byte == b'-'));
            self.advance(1);
        }
        let operand = self.value()?;
        match sign {
            Some(negate) => self.wrap(ExprKind::Unary { negate, operand: operand.into() }, start),
            None => Ok(operand),
        }
    }

    fn value(&mut self) -> Result<Expr> {
        let start = self.pos;
        if self.at("(#") {
            return self.extension();
        }
        let validates =
            |pos| self.byte(pos) == b'{' || matches!(self.word_at(pos), "lax" | "strict" | "type");
        if self.after_words(&["validate"]).is_some_and(validates) {
            return self.validate();
        }
        let mut lhs = self.path()?;
        while !self.at("!=") && self.eat("!") {
            let rhs = self.nested(Self::path)?;
            lhs = self.wrap(ExprKind::Map(lhs.into(), rhs.into()), start)?;
        }
        Ok(lhs)
    }

    /// No pragma is recognised, so the enclosed expression stands for the whole.
    fn extension(&mut self) -> Result<Expr> {
        let start = self.pos;
        while self.eat_raw("(#") {
            self.space_raw();
            let name = self.eqname_raw()?;
            self.expand(&name, super::names::NO_NAMESPACE);
            if !self.space_raw() && !self.at("#)") {
                return Err(self.expected("a space or `#)`"));
            }
            self.until_raw("#)", start)?;
            self.advance(0);
        }
        if self.at("{") && self.byte(self.token_after(self.pos + 1)) == b'}' {
            self.fault(
                "XQST0079",
                "the pragma is not recognised, and has no expression to fall back on",
                start,
            );
        }
        self.enclosed()
    }

    fn validate(&mut self) -> Result<Expr> {
        let start = self.pos;
        self.expect_word("validate")?;
        self.fault("XQST0075", "validation against a schema is not supported", start);
        if self.eat_word("type") {
            self.eqname()?;
        } else if !self.at("{") {
            self.either("lax", "strict")?;
        }
        self.bracketed(["{", "}"])
    }
}

/// Joins operands, in order, by an operator that is associative if there are more than two.
fn combine(op: BinaryOp, mut operands: Vec<Expr>) -> Expr {
    let join = |lhs: Expr, rhs: Expr| {
        let span = lhs.span.start..rhs.span.end;
        Expr::new(ExprKind::Binary(op, lhs.into(), rhs.into()), span)
    };
    if operands.len() > LONGEST_CHAIN {
        let right = operands.split_off(operands.len() / 2);
        return join(combine(op, operands), combine(op, right));
    }
    operands.into_iter().reduce(join).expect("an operator has operands")
}
