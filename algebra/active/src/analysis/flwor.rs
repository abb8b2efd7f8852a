//! The analysis of loops.

use axml_syntax::{Binding, Clause, Expr, VarId};

use super::conditions::Subject;
use super::expression::{Analysis, Value};
use super::pattern::Need;
use crate::demand::Condition;

impl Analysis<'_> {
    pub fn flwor(&mut self, clauses: &[Clause], ret: &Expr, focus: &Value) -> Value {
        // What more tuples can come from.
        let mut tuples = Value::default();
        // Variables whose nodes the clauses only test and sort, with the value that `return` sees.
        let mut returned: Vec<(VarId, Value)> = Vec::new();
        for (index, clause) in clauses.iter().enumerate() {
            let later = &clauses[index + 1..];
            match clause {
                Clause::For { var, at, allowing_empty, source } => {
                    let mut source = self.value(source, focus);
                    self.check(&source, var.ty.as_ref());
                    let numbered = at.is_some() || *allowing_empty;
                    if numbered {
                        self.count(&source);
                    } else {
                        let conditions = self.wanted(var.id, later);
                        let unfiltered = source;
                        source = self.narrow(&unfiltered, &conditions);
                    }
                    if !numbered && later.iter().all(keeps_tuples_apart) && Subject::Var(var.id).leads(ret) {
                        let tested = self.narrow(&source, &[Condition::Never]);
                        self.vars.insert(var.id, tested.item());
                        returned.push((var.id, source.item()));
                    } else {
                        self.need(&source, Need::Node);
                        self.vars.insert(var.id, source.item());
                    }
                    tuples = tuples.join(source.trace());
                }
                Clause::Let { var, value } => {
                    let value = self.value(value, focus);
                    self.check(&value, var.ty.as_ref());
                    self.vars.insert(var.id, value);
                }
                Clause::Where(test) => tuples = tuples.join(self.used(test, focus, Need::Node)),
                Clause::Count(_) => self.count(&tuples),
                Clause::OrderBy(keys) => {
                    keys.iter().for_each(|key| drop(self.used(&key.key, focus, Need::Whole)))
                }
                Clause::GroupBy { keys, others } => {
                    for key in keys {
                        let value = self.vars.get(&key.from).cloned().unwrap_or_default();
                        self.need(&value, Need::Whole);
                        tuples = tuples.join(value.trace());
                    }
                    for other in others {
                        let value = self.vars.get(&other.from).cloned().unwrap_or_default();
                        self.vars.insert(other.to, value.join(tuples.trace()));
                    }
                }
                Clause::Window(window) => {
                    let source = self.value(&window.source, focus);
                    self.need(&source, Need::Node);
                    self.check(&source, window.var.ty.as_ref());
                    self.count(&source);
                    self.vars.extend(clause.binds().into_iter().map(|id| (id, source.item())));
                    for edge in [&window.start].into_iter().chain(&window.end) {
                        tuples = tuples.join(self.counted(&edge.when, focus, Need::Node));
                    }
                    tuples = tuples.join(source.trace());
                }
            }
        }
        self.vars.extend(returned);
        self.value(ret, focus).join(tuples)
    }

    /// What the `where` clauses ask of a variable before its tuples are numbered or merged.
    fn wanted(&self, var: VarId, later: &[Clause]) -> Vec<Condition> {
        let tests = later.iter().take_while(|clause| keeps_tuples_apart(clause));
        let conditions = tests.flat_map(|clause| match clause {
            Clause::Where(test) => self.conditions(test, Subject::Var(var)),
            _ => Vec::new(),
        });
        conditions.collect()
    }

    pub fn quantified(
        &mut self,
        every: bool,
        var: &Binding,
        source: &Expr,
        test: &Expr,
        focus: &Value,
    ) -> Value {
        let mut source = self.value(source, focus);
        self.check(&source, var.ty.as_ref());
        if every {
            self.count(&source);
        } else {
            let conditions = self.conditions(test, Subject::Var(var.id));
            source = self.narrow(&source, &conditions);
        }
        self.need(&source, Need::Node);
        self.vars.insert(var.id, source.item());
        self.used(test, focus, Need::Node).join(source.trace()).truth()
    }
}

/// Whether leaving one tuple out changes nothing for the others.
fn keeps_tuples_apart(clause: &Clause) -> bool {
    matches!(clause, Clause::Where(_) | Clause::OrderBy(_) | Clause::For { .. } | Clause::Let { .. })
}
