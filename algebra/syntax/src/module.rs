//! A checked query with its imports flattened in, and what a caller supplies to get one.

use std::sync::Arc;

use axml_tree::Name;
use axml_xdm::{SequenceType, StaticContext, Str};

use crate::expr::{Expr, FunctionId, GlobalId, Lambda, Span, VarId};

/// A main module.
#[derive(Clone, Debug)]
pub struct Module {
    pub body: Expr,
    pub settings: Arc<Settings>,
    /// In no particular order: an initialiser may refer to a later variable.
    pub globals: Vec<Global>,
    pub functions: Vec<FunctionDecl>,
    /// The written name of each local variable, by [`VarId`].
    pub var_names: Vec<Name>,
    pub context_item: ContextItemDecl,
    /// The main module's `declare option`s, in order.
    pub options: Vec<(Name, Str)>,
    /// Whether the body is an updating expression.
    pub updating: bool,
}

/// What one module's prolog sets for the code in that module.
#[derive(Clone, Debug)]
pub struct Settings {
    pub statics: Arc<StaticContext>,
    /// `declare copy-namespaces preserve`.
    pub preserve_namespaces: bool,
    /// `declare copy-namespaces ..., inherit`.
    pub inherit_namespaces: bool,
    /// `declare construction preserve`.
    pub preserve_types: bool,
}

/// A variable of a prolog, or one that the caller supplies and the query uses.
#[derive(Clone, Debug)]
pub struct Global {
    pub name: Name,
    pub ty: Option<SequenceType>,
    pub external: bool,
    /// The initialiser, or the default of an external variable.
    pub value: Option<Expr>,
    pub settings: Arc<Settings>,
    pub span: Span,
}

/// A declared function.
#[derive(Clone, Debug)]
pub struct FunctionDecl {
    pub name: Name,
    pub lambda: Lambda,
    pub updating: bool,
    /// Whether the main module can name it, as `fn:function-lookup` needs to know.
    pub visible: bool,
    pub settings: Arc<Settings>,
    pub span: Span,
}

/// `declare context item`.
#[derive(Clone, Debug, Default)]
pub struct ContextItemDecl {
    /// The types that this module and its libraries require of the item.
    pub types: Vec<SequenceType>,
    /// The value, or the default if the item is not `fixed`.
    pub value: Option<Expr>,
    /// Declared without `external`, so the caller's item is ignored.
    pub fixed: bool,
}

/// The built-in functions, as far as checking needs them.
pub trait Library {
    /// Whether the function exists.
    fn contains(&self, name: &Name, arity: usize) -> bool;
    /// Every function with its arity (the least, if it takes any number), for hints.
    fn all(&self) -> Vec<(Name, usize)>;
}

/// The text of a library module.
#[derive(Clone, Debug)]
pub struct Source {
    /// Identifies the module, so that it is loaded once, and is its base URI.
    pub uri: String,
    pub text: String,
}

/// Finds the modules that `import module` names.
pub trait Resolver: Send + Sync {
    /// The modules of `namespace`, given the `at` locations as written and the importer's base URI.
    /// A failure is the cause, in words.
    fn resolve(&self, namespace: &str, at: &[Str], base: Option<&str>) -> Result<Vec<Source>, String>;
}

/// What the caller adds to a query's static context.
#[derive(Clone, Default)]
pub struct Options {
    /// Predeclared (prefix, URI) pairs. The prefix `""` sets the default element namespace.
    pub namespaces: Vec<(String, String)>,
    /// Variables that the query may use without declaring them. They become external globals.
    pub variables: Vec<Name>,
    pub base_uri: Option<String>,
    /// Without one, `import module` fails.
    pub resolver: Option<Arc<dyn Resolver>>,
    /// The text is a plan fragment: `axml:receive("c1")` reads a channel, and `declare axml:next;`
    /// parts the prologs of the modules that it was printed from.
    pub fragment: bool,
    /// The text may be a library module. It then gives its declarations, with `()` as the body.
    pub library: bool,
}

impl Module {
    /// The body, and every expression of the prologs.
    pub fn roots(&self) -> impl Iterator<Item = &Expr> {
        let values = self.globals.iter().filter_map(|global| global.value.as_ref());
        let bodies = self.functions.iter().map(|function| &function.lambda.body);
        [&self.body].into_iter().chain(values).chain(bodies).chain(&self.context_item.value)
    }

    /// The global variable `id`.
    pub fn global(&self, id: GlobalId) -> &Global {
        &self.globals[id.0 as usize]
    }

    /// The declared function `id`.
    pub fn function(&self, id: FunctionId) -> &FunctionDecl {
        &self.functions[id.0 as usize]
    }

    /// The name that a local variable was written with.
    pub fn var_name(&self, id: VarId) -> &Name {
        &self.var_names[id.0 as usize]
    }

    /// A local variable that nothing binds yet.
    pub fn new_var(&mut self, name: Name) -> VarId {
        self.var_names.push(name);
        VarId(self.var_names.len() as u32 - 1)
    }

    /// The value of the first `declare option` with that namespace and local name.
    pub fn option(&self, uri: &str, local: &str) -> Option<&str> {
        let mut options = self.options.iter();
        options.find(|(name, _)| name.local() == local && name.uri() == uri).map(|(_, value)| value.as_str())
    }
}
