//! Function items other than maps and arrays.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use axml_tree::Name;

use crate::{Result, Sequence, Signature};

/// What stands behind a function item.
pub trait Callable: Send + Sync {
    /// The name, unless the function is anonymous.
    fn name(&self) -> Option<&Name>;

    /// The declared types.
    fn signature(&self) -> &Signature;

    /// Calls the function with as many arguments as it has parameters. The callee coerces them.
    fn call(&self, args: &[Sequence]) -> Result<Sequence>;

    /// As [`Self::call`], but it may take the arguments, and so change in place one that nothing shares.
    fn call_taking(&self, args: &mut [Sequence]) -> Result<Sequence> {
        self.call(args)
    }
}

/// A function item.
#[derive(Clone)]
pub struct Function(pub Arc<dyn Callable>);

impl Function {
    /// Wraps an implementation.
    pub fn new(callable: impl Callable + 'static) -> Self {
        Self(Arc::new(callable))
    }

    /// The number of parameters.
    pub fn arity(&self) -> usize {
        self.signature().params.len()
    }
}

impl Deref for Function {
    type Target = dyn Callable;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => write!(f, "{name}#{}", self.arity()),
            None => write!(f, "(anonymous-function)#{}", self.arity()),
        }
    }
}
