//! Local variables: which binding a name refers to.

use axml_tree::Name;
use axml_xdm::Result;
use foldhash::HashMap;

use super::Parser;
use super::names::NO_NAMESPACE;
use crate::program::Reference;
use crate::{Binding, ExprKind, GlobalId, VarId, suggest};

/// The variables in scope.
#[derive(Default)]
pub(super) struct Scope {
    /// Each binding, with the index of the one that it hides.
    stack: Vec<(Name, VarId, Option<usize>)>,
    innermost: HashMap<Name, usize>,
}

impl Scope {
    /// A point to come back to with [`Self::leave`].
    pub(super) fn mark(&self) -> usize {
        self.stack.len()
    }

    pub(super) fn leave(&mut self, mark: usize) {
        for (name, _, hidden) in self.stack.drain(mark..).rev() {
            match hidden {
                Some(index) => self.innermost.insert(name, index),
                None => self.innermost.remove(&name),
            };
        }
    }

    /// What the name refers to, if that was bound after `mark`.
    pub(super) fn find(&self, name: &Name, mark: usize) -> Option<VarId> {
        self.innermost.get(name).filter(|&&index| index >= mark).map(|&index| self.stack[index].1)
    }

    /// The variables bound after `mark` that nothing hides.
    pub(super) fn since(&self, mark: usize) -> impl Iterator<Item = (Name, VarId)> {
        let bound = self.stack[mark..].iter().map(|(name, id, _)| (name.clone(), *id));
        bound.filter(move |(name, id)| self.find(name, mark) == Some(*id))
    }
}

impl Parser<'_> {
    /// `$name`
    pub(super) fn var_name(&mut self) -> Result<Name> {
        self.expect("$")?;
        self.name(NO_NAMESPACE)
    }

    /// Brings a new variable into scope.
    pub(super) fn bind(&mut self, name: Name) -> VarId {
        let id = VarId(self.program.var_names.len() as u32);
        self.program.var_names.push(name.clone());
        let hidden = self.scope.innermost.insert(name.clone(), self.scope.stack.len());
        self.scope.stack.push((name, id, hidden));
        id
    }

    /// Binds a variable whose name must differ from all those bound after `mark`.
    pub(super) fn bind_distinct(&mut self, name: Name, mark: usize, code: &str, start: usize) -> VarId {
        if self.scope.find(&name, mark).is_some() {
            self.fault(code, format!("the variable ${name} is bound twice here"), start);
        }
        self.bind(name)
    }

    /// `$name as type`, then what `source` reads, in which the variable is not yet in scope.
    pub(super) fn binding<T>(&mut self, source: impl FnOnce(&mut Self) -> Result<T>) -> Result<(Binding, T)> {
        let (name, ty) = (self.var_name()?, self.type_declaration()?);
        let source = source(self)?;
        Ok((Binding { id: self.bind(name), ty }, source))
    }

    /// Runs `read`, then takes the variables that it bound out of scope.
    pub(super) fn scoped<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mark = self.scope.mark();
        read(self).inspect(|_| self.scope.leave(mark))
    }

    /// A reference. Until the program is linked, a global's id is that of the reference.
    pub(super) fn variable(&mut self) -> Result<ExprKind> {
        let start = self.pos;
        let name = self.var_name()?;
        if let Some(id) = self.scope.find(&name, 0) {
            return Ok(ExprKind::Var(id));
        }
        let nearest = self.scope.stack.iter().rev().take(64).map(|(local, ..)| local.local());
        let near_local = suggest(name.local(), nearest).map(Into::into);
        let reference = Reference { name, arity: None, unit: self.unit, span: start..self.end, near_local };
        Ok(ExprKind::Global(GlobalId(self.program.refer(reference))))
    }
}
