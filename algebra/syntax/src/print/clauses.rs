//! The clauses of FLWOR, `switch`, `typeswitch` and `try`.

use axml_tree::Name;
use axml_xdm::{Str, ns};

use super::Printer;
use crate::{CATCH_VARIABLES, Catch, Clause, Expr, OrderKey, SwitchCase, TypeCase, VarId, WindowEdge};

impl Printer<'_> {
    pub(super) fn flwor(&mut self, clauses: &[Clause], ret: &Expr) -> &mut Self {
        // The grammar wants a binding first, which a rewritten expression may lack.
        if !matches!(clauses.first(), Some(Clause::For { .. } | Clause::Let { .. } | Clause::Window(_))) {
            let unused = super::distinct(&Name::local_only("_"), self.taken.len(), |name| {
                self.taken.insert(name.clone())
            });
            self.put("let $").put(unused.local()).put(" := () ");
        }
        self.each(clauses, "", |out, clause| out.clause(clause).put(" ")).put("return ").single(ret)
    }

    fn clause(&mut self, clause: &Clause) -> &mut Self {
        match clause {
            Clause::For { var, at, allowing_empty, source } => {
                self.put("for ").binding(var).put(if *allowing_empty { " allowing empty" } else { "" });
                self.optional_var(" at ", *at).put(" in ").single(source)
            }
            Clause::Let { var, value } => self.put("let ").binding(var).put(" := ").single(value),
            Clause::Where(test) => self.put("where ").single(test),
            Clause::Count(id) => self.put("count ").var(*id),
            Clause::OrderBy(keys) => self.put("order by ").each(keys, ", ", Self::order_key),
            Clause::GroupBy { keys, others } => {
                let rebound = keys.iter().map(|key| (key.from, key.to));
                for (from, to) in rebound.chain(others.iter().map(|other| (other.from, other.to))) {
                    let name = self.local_name(from);
                    self.locals.insert(to, name);
                }
                self.put("group by ").each(keys, ", ", |out, key| out.var(key.from).collation(&key.collation))
            }
            Clause::Window(window) => {
                self.put(if window.sliding { "for sliding window " } else { "for tumbling window " });
                self.binding(&window.var).put(" in ").single(&window.source).edge(" start", &window.start);
                let keyword = if window.only_end { " only end" } else { " end" };
                self.each(&window.end, "", |out, end| out.edge(keyword, end))
            }
        }
    }

    fn optional_var(&mut self, before: &str, id: Option<VarId>) -> &mut Self {
        self.each(id, "", |out, id| out.put(before).var(id))
    }

    fn edge(&mut self, keyword: &str, edge: &WindowEdge) -> &mut Self {
        self.put(keyword).optional_var(" ", edge.item).optional_var(" at ", edge.at);
        self.optional_var(" previous ", edge.previous).optional_var(" next ", edge.next);
        self.put(" when ").single(&edge.when)
    }

    fn order_key(&mut self, key: &OrderKey) -> &mut Self {
        self.single(&key.key).put(if key.descending { " descending" } else { "" });
        self.put(if key.empty_greatest { " empty greatest" } else { "" }).collation(&key.collation)
    }

    fn collation(&mut self, uri: &Option<Str>) -> &mut Self {
        self.each(uri, "", |out, uri| out.put(" collation ").string(uri))
    }

    pub(super) fn switch(&mut self, operand: &Expr, cases: &[SwitchCase], default: &Expr) -> &mut Self {
        self.inside("switch (", operand, ")");
        for case in cases {
            self.each(&case.values, "", |out, value| out.put(" case ").single(value));
            self.put(" return ").single(&case.body);
        }
        self.put(" default return ").single(default)
    }

    pub(super) fn typeswitch(&mut self, operand: &Expr, cases: &[TypeCase]) -> &mut Self {
        self.inside("typeswitch (", operand, ")");
        for case in cases {
            if case.types.is_empty() {
                self.put(" default").optional_var(" ", case.var);
            } else {
                self.put(" case").optional_var(" ", case.var).put(if case.var.is_some() {
                    " as "
                } else {
                    " "
                });
                self.each(&case.types, " | ", |out, ty| out.ty(ty));
            }
            self.put(" return ").single(&case.body);
        }
        self
    }

    /// The error variables are bound again under names of their own, which no inner `catch` hides.
    pub(super) fn catch(&mut self, catch: &Catch) -> &mut Self {
        self.put(" catch ").each(&catch.codes, " | ", Self::pattern).put(" { ");
        let free = if self.brief { Default::default() } else { catch.body.free_vars() };
        let used: Vec<_> =
            catch.vars.into_iter().zip(CATCH_VARIABLES).filter(|(id, _)| free.contains(id)).collect();
        for &(id, local) in &used {
            self.put("let ").var(id).put(" := $").eqname(&Name::new("err", ns::ERR, local)).put(" ");
        }
        self.put(if used.is_empty() { "" } else { "return " }).single(&catch.body).put(" }")
    }
}
