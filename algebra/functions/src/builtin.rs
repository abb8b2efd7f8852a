//! How a built-in function is declared and called.

use std::sync::OnceLock;

use axml_tree::Name;
use axml_xdm::{ItemType, Result, Sequence, SequenceType, Signature};

use crate::Context;
use crate::signature::{self, Implicit, Outline};

/// A function's implementation. Its arguments have been coerced to the declared types.
pub type Body = fn(&mut dyn Context, &[Sequence]) -> Result<Sequence>;

/// What a function depends on besides its arguments and the static context.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags {
    /// It reads the context item.
    pub item: bool,
    /// It reads the context position.
    pub position: bool,
    /// It reads the context size.
    pub size: bool,
    /// It asks the host for something, or reports to it.
    pub host: bool,
    /// It reads the current time.
    pub clock: bool,
    /// Each call makes nodes with new identities.
    pub makes_nodes: bool,
}

impl Flags {
    /// Whether any part of the focus is read.
    pub fn uses_focus(self) -> bool {
        self.item || self.position || self.size
    }
}

/// A row in a family's table.
#[derive(Clone, Copy, Debug)]
pub struct Declaration {
    /// The signature, as given to [`declare`].
    pub text: &'static str,
    body: Body,
    flags: Flags,
}

/// Declares a function by its signature, written as in the specification. In it:
///
/// - `f($a as T[, $b as T[, $c as T]])` has optional parameters, and `args` is only as long as the call;
/// - `f([$a as T := .])` is handed the context item when its last argument is left out, or
///   with `:= string(.)` its string value;
/// - `f($a as T, ...)` takes any number of further arguments like the last.
pub const fn declare(text: &'static str, body: Body) -> Declaration {
    let flags =
        Flags { item: false, position: false, size: false, host: false, clock: false, makes_nodes: false };
    Declaration { text, body, flags }
}

macro_rules! flag_setters {
    ($($setter:ident $flag:ident,)*) => {
        impl Declaration {$(
            #[doc = concat!("Sets [`Flags::", stringify!($flag), "`].")]
            pub const fn $setter(mut self) -> Self {
                self.flags.$flag = true;
                self
            }
        )*}
    };
}

flag_setters! {
    uses_item item,
    uses_position position,
    uses_size size,
    uses_host host,
    uses_clock clock,
    makes_nodes makes_nodes,
}

/// A built-in function at one arity, or at every arity from its least if it is variadic.
#[derive(Debug)]
pub struct Builtin {
    /// The name, with its conventional prefix.
    pub name: Name,
    /// The number of parameters; the least number if the function is variadic.
    pub arity: usize,
    /// What it depends on.
    pub flags: Flags,
    /// Whether it takes any number of further arguments.
    pub variadic: bool,
    /// What the body expects after the arguments.
    implicit: Option<Implicit>,
    declaration: &'static Declaration,
    /// Types are parsed on first use, so that start-up pays only for the functions a query names.
    declared: OnceLock<Signature>,
}

impl Builtin {
    /// One function for each arity of a declaration.
    pub(crate) fn expand(declaration: &'static Declaration) -> impl Iterator<Item = Self> {
        let Outline { name, least, most, variadic, default } = signature::outline(declaration.text);
        (least..=most).map(move |arity| {
            let implicit = default.filter(|_| arity + 1 == most);
            let flags = Flags { item: declaration.flags.item || implicit.is_some(), ..declaration.flags };
            Self {
                name: name.clone(),
                arity,
                flags,
                variadic,
                implicit,
                declaration,
                declared: OnceLock::new(),
            }
        })
    }

    #[inline]
    fn declared(&self) -> &Signature {
        self.declared.get_or_init(|| signature::parse(self.declaration.text))
    }

    /// The type of the parameter at an index.
    #[inline]
    pub fn param(&self, index: usize) -> &SequenceType {
        let params = &self.declared().params;
        &params[index.min(params.len() - 1)]
    }

    /// The result's type.
    pub fn result(&self) -> &SequenceType {
        &self.declared().result
    }

    /// The signature of `name#arity`.
    pub fn signature(&self, arity: usize) -> Signature {
        Signature {
            params: (0..arity).map(|index| self.param(index).clone()).collect(),
            result: self.result().clone(),
        }
    }

    /// Coerces the argument at an index, naming it in the error.
    #[inline(always)]
    pub fn coerce(&self, index: usize, value: Sequence) -> Result<Sequence> {
        let param = self.param(index);
        if param.takes_as_is(&value) { Ok(value) } else { self.convert(index, param, value) }
    }

    fn convert(&self, index: usize, param: &SequenceType, value: Sequence) -> Result<Sequence> {
        // Bodies pass a callback only what its type allows, so one that may return anything needs no wrapper.
        if let ItemType::Function(wanted) = &param.item
            && wanted.result.is_any()
            && value.single().is_some_and(|callback| callback.arity() == Some(wanted.params.len()))
        {
            return Ok(value);
        }
        param
            .convert(&value)
            .map_err(|error| error.within(format_args!("argument {} of {}", index + 1, self.name)))
    }

    /// Calls the function with arguments that are already coerced.
    #[inline]
    pub fn call(&self, context: &mut dyn Context, args: &[Sequence]) -> Result<Sequence> {
        let body = self.declaration.body;
        let item = match self.implicit {
            None => return body(context, args),
            Some(Implicit::Item) => self.coerce(args.len(), context.item()?.into())?,
            Some(Implicit::String) => context.item()?.to_str()?.into(),
        };
        match args {
            [] => body(context, &[item]),
            [first] => body(context, &[first.clone(), item]),
            _ => body(context, &[args, &[item]].concat()),
        }
    }
}
