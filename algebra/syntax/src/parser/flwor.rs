//! FLWOR expressions.

use axml_tree::Name;
use axml_xdm::{Collation, Result, Str, uri};

use super::Parser;
use crate::{
    Binding, Clause, Expr, ExprKind, GroupKey, MAX_CLAUSES, OrderKey, Rebind, VarId, Window, WindowEdge,
};

impl Parser<'_> {
    pub(super) fn flwor(&mut self) -> Result<ExprKind> {
        let mark = self.scope.mark();
        let mut clauses = Vec::new();
        while !self.eat_word("return") {
            if self.eat_word("for") {
                match self.at("$") {
                    true => clauses.extend(self.commas(Self::for_binding)?),
                    false => clauses.push(Clause::Window(self.window()?.into())),
                }
            } else if self.eat_word("let") {
                let bindings = self.commas(|parser| parser.binding(Self::assigned))?;
                clauses.extend(bindings.into_iter().map(|(var, value)| Clause::Let { var, value }));
            } else if self.eat_word("where") {
                clauses.push(Clause::Where(self.single()?));
            } else if self.eat_word("count") {
                let name = self.var_name()?;
                clauses.push(Clause::Count(self.bind(name)));
            } else if self.eat_words(&["order", "by"]) || self.eat_words(&["stable", "order", "by"]) {
                clauses.push(Clause::OrderBy(self.commas(Self::order_key)?));
            } else if self.eat_words(&["group", "by"]) {
                self.group_by(mark, &mut clauses)?;
            } else {
                return Err(self.expected("`return` or another clause"));
            }
            if clauses.len() > MAX_CLAUSES {
                let message = format!("a FLWOR expression has more than {MAX_CLAUSES} clauses");
                return Err(self.syntax_error(message).with_code("XPDY0130"));
            }
        }
        Ok(ExprKind::Flwor { clauses, ret: self.single()?.into() })
    }

    fn for_binding(&mut self) -> Result<Clause> {
        let mark = self.scope.mark();
        let (var, (allowing_empty, start, at, source)) = self.binding(|parser| {
            let allowing_empty = parser.eat_words(&["allowing", "empty"]);
            let start = parser.pos;
            let at = if parser.eat_word("at") { Some(parser.var_name()?) } else { None };
            Ok((allowing_empty, start, at, parser.after("in")?))
        })?;
        let at = at.map(|name| self.bind_distinct(name, mark, "XQST0089", start));
        Ok(Clause::For { var, at, allowing_empty, source })
    }

    fn window(&mut self) -> Result<Window> {
        let (mark, from) = (self.scope.mark(), self.pos);
        let sliding = self.either("sliding", "tumbling")?;
        self.expect_word("window")?;
        let (name, ty, source) = (self.var_name()?, self.type_declaration()?, self.after("in")?);
        let start = self.window_edge("start", mark)?;
        let only_end = self.eat_word("only");
        let ends = sliding || only_end || self.at_words(&["end"]);
        let end = if ends { Some(self.window_edge("end", mark)?) } else { None };
        let var = Binding { id: self.bind_distinct(name, mark, "XQST0103", from), ty };
        Ok(Window { sliding, var, source, start, end, only_end })
    }

    fn window_edge(&mut self, keyword: &str, mark: usize) -> Result<WindowEdge> {
        self.expect_word(keyword)?;
        let mut variable = |word: Option<&str>| -> Result<Option<VarId>> {
            if !word.map_or(self.at("$"), |word| self.eat_word(word)) {
                return Ok(None);
            }
            let (start, name) = (self.pos, self.var_name()?);
            Ok(Some(self.bind_distinct(name, mark, "XQST0103", start)))
        };
        let (item, at) = (variable(None)?, variable(Some("at"))?);
        let (previous, next) = (variable(Some("previous"))?, variable(Some("next"))?);
        Ok(WindowEdge { item, at, previous, next, when: self.after("when")? })
    }

    fn order_key(&mut self) -> Result<OrderKey> {
        let key = self.single()?;
        let descending = !self.eat_word("ascending") && self.eat_word("descending");
        let empty_greatest = match self.eat_word("empty") {
            true => self.either("greatest", "least")?,
            false => self.defaults.empty_greatest,
        };
        Ok(OrderKey { key, descending, empty_greatest, collation: self.collation()? })
    }

    fn collation(&mut self) -> Result<Option<Str>> {
        if !self.eat_word("collation") {
            return Ok(None);
        }
        let (start, written) = (self.pos, self.uri_literal()?);
        Ok(self.known_collation(&written, "XQST0076", start).map(|(absolute, _)| absolute))
    }

    /// The collation and its absolute URI. One that is not known is a static error.
    pub(super) fn known_collation(
        &mut self,
        written: &str,
        code: &str,
        start: usize,
    ) -> Option<(Str, Collation)> {
        let base = self.statics.base_uri.as_deref().unwrap_or_default();
        let absolute = uri::resolve(base, written).map_or_else(|| written.into(), Str::from);
        let collation =
            Collation::resolve(&absolute, None).map_err(|error| self.defer(error.with_code(code), start));
        Some((absolute, collation.ok()?))
    }

    /// The FLWOR expression's own variables are those bound after `mark`.
    fn group_by(&mut self, mark: usize, clauses: &mut Vec<Clause>) -> Result<()> {
        let specs = self.commas(|parser| {
            let (start, name, ty) = (parser.pos, parser.var_name()?, parser.type_declaration()?);
            if ty.is_some() || parser.at(":=") {
                let mut value = parser.assigned()?;
                if ty.is_some() {
                    value = Expr::call("data", vec![value], parser.span(start));
                }
                clauses.push(Clause::Let { var: Binding { id: parser.bind(name.clone()), ty }, value });
            }
            if parser.scope.find(&name, mark).is_none() {
                parser.fault(
                    "XQST0094",
                    format!("no earlier clause of this expression binds ${name}"),
                    start,
                );
            }
            Ok((name, parser.collation()?))
        })?;
        let mut others: Vec<(Name, VarId)> = self.scope.since(mark).collect();
        let found = |(name, collation)| Some((self.scope.find(&name, mark)?, name, collation));
        let specs: Vec<_> = specs.into_iter().filter_map(found).collect();
        let grouped: foldhash::HashSet<VarId> = specs.iter().map(|(from, ..)| *from).collect();
        others.retain(|(_, id)| !grouped.contains(id));
        self.scope.leave(mark);
        let keys = specs.into_iter().map(|(from, name, collation)| GroupKey {
            from,
            to: self.bind(name),
            collation,
        });
        let keys = keys.collect();
        let others = others.into_iter().map(|(name, from)| Rebind { from, to: self.bind(name) }).collect();
        clauses.push(Clause::GroupBy { keys, others });
        Ok(())
    }
}
