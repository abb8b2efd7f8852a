//! Quantifiers, conditionals and `try`.

use axml_tree::Name;
use axml_xdm::{Result, ns};

use super::Parser;
use super::names::Unprefixed;
use crate::{CATCH_VARIABLES, Catch, Expr, ExprKind, SwitchCase, TypeCase};

impl Parser<'_> {
    /// What follows `some`, `every`, or a comma in one.
    pub(super) fn quantified(&mut self, every: bool) -> Result<ExprKind> {
        let (var, source) = self.binding(|parser| parser.after("in"))?;
        let test = if self.eat(",") {
            let start = self.pos;
            let inner = self.nested(|parser| parser.quantified(every))?;
            self.node(inner, start)
        } else {
            self.after("satisfies")?
        };
        Ok(ExprKind::Quantified { every, var, source: source.into(), test: test.into() })
    }

    /// `keyword (operand)`
    fn operand_of(&mut self, keyword: &str) -> Result<Box<Expr>> {
        self.expect_word(keyword)?;
        self.bracketed(["(", ")"]).map(Box::new)
    }

    pub(super) fn conditional(&mut self) -> Result<ExprKind> {
        let (test, then) = (self.operand_of("if")?, self.after("then")?);
        self.expect_word("else")
            .map_err(|error| error.with_hint("every `if` has an `else`: write `else ()`"))?;
        Ok(ExprKind::If(test, then.into(), self.single()?.into()))
    }

    pub(super) fn switch(&mut self) -> Result<ExprKind> {
        let operand = self.operand_of("switch")?;
        let mut cases = Vec::new();
        while cases.is_empty() || !self.eat_word("default") {
            let mut values = vec![self.after("case")?];
            while self.eat_word("case") {
                values.push(self.single()?);
            }
            cases.push(SwitchCase { values, body: self.after("return")? });
        }
        Ok(ExprKind::Switch { operand, cases, default: self.after("return")?.into() })
    }

    pub(super) fn typeswitch(&mut self) -> Result<ExprKind> {
        let operand = self.operand_of("typeswitch")?;
        let mut cases = Vec::new();
        while cases.is_empty() || !self.eat_word("default") {
            self.expect_word("case")?;
            cases.push(self.scoped(|parser| parser.type_case(true))?);
        }
        cases.push(self.type_case(false)?);
        Ok(ExprKind::Typeswitch { operand, cases })
    }

    fn type_case(&mut self, typed: bool) -> Result<TypeCase> {
        let name = if self.at("$") { Some(self.var_name()?) } else { None };
        if typed && name.is_some() {
            self.expect_word("as")?;
        }
        let mut types = Vec::new();
        while typed && (types.is_empty() || self.eat("|")) {
            types.push(self.sequence_type()?);
        }
        let var = name.map(|name| self.bind(name));
        Ok(TypeCase { var, types, body: self.after("return")? })
    }

    pub(super) fn try_catch(&mut self) -> Result<ExprKind> {
        self.expect_word("try")?;
        let body = self.enclosed()?.into();
        let mut catches = Vec::new();
        while catches.is_empty() || self.at_words(&["catch"]) {
            catches.push(self.scoped(Self::catch)?);
        }
        Ok(ExprKind::Try { body, catches })
    }

    fn catch(&mut self) -> Result<Catch> {
        self.expect_word("catch")?;
        let mut codes = Vec::new();
        while codes.is_empty() || self.eat("|") {
            codes.push(self.name_test(Unprefixed::Element)?.1);
        }
        let vars = CATCH_VARIABLES.map(|local| self.bind(Name::new("err", ns::ERR, local)));
        Ok(Catch { codes, vars, body: self.enclosed()? })
    }
}
