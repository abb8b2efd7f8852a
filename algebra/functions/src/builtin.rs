//! How a built-in function is declared and called.

use std::sync::OnceLock;

use axml_tree::{Document, Name, NodeId};
use axml_xdm::{Error, ItemType, Result, Sequence, SequenceType, Signature};

use crate::Context;
use crate::args::Args;
use crate::signature::{self, Implicit, Outline};

/// A function's implementation. Its arguments have been coerced to the declared types.
#[derive(Clone, Copy, Debug)]
pub enum Body {
    /// Reads every argument from the list.
    OfValues(OfValues),
    /// Borrows the text of its first argument, so a caller may leave a node, a string or an untyped
    /// value out of the list, and put the empty sequence in its place.
    OfText(OfText),
    /// Borrows its only argument, an optional node.
    OfNode(OfNode),
    /// Takes a map or an array from its first argument, and changes it in place unless it is shared.
    Changing(Changing),
}

type OfValues = fn(&mut dyn Context, &[Sequence]) -> Result<Sequence>;
type OfText = fn(&mut dyn Context, &str, &[Sequence]) -> Result<Sequence>;
type Changing = fn(&mut dyn Context, Sequence, &[Sequence]) -> Result<Sequence>;
type OfNode = fn(Option<(&Document, NodeId)>) -> Result<Sequence>;

impl Body {
    #[inline]
    fn call(self, context: &mut dyn Context, args: &[Sequence]) -> Result<Sequence> {
        match self {
            Self::OfValues(body) => body(context, args),
            Self::OfText(body) => body(context, args.str(0), args),
            Self::OfNode(body) => body(args.optional_node(0).map(|node| (&node.doc, node.id))),
            Self::Changing(body) => body(context, args[0].clone(), args),
        }
    }
}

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
pub const fn declare(text: &'static str, body: OfValues) -> Declaration {
    with_body(text, Body::OfValues(body))
}

/// As [`declare`], for a [`Body::OfText`].
pub(crate) const fn on_text(text: &'static str, body: OfText) -> Declaration {
    with_body(text, Body::OfText(body))
}

/// As [`declare`], for a [`Body::OfNode`].
pub(crate) const fn on_node(text: &'static str, body: OfNode) -> Declaration {
    with_body(text, Body::OfNode(body))
}

/// As [`declare`], for a [`Body::Changing`].
pub(crate) const fn changing(text: &'static str, body: Changing) -> Declaration {
    with_body(text, Body::Changing(body))
}

const fn with_body(text: &'static str, body: Body) -> Declaration {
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

    /// The implementation, for a caller that can lend it a text or a node.
    #[inline]
    pub fn body(&self) -> Body {
        self.declaration.body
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
    pub fn coerce(&self, index: usize, value: &mut Sequence) -> Result<()> {
        let param = self.param(index);
        if param.takes_as_is(value) { Ok(()) } else { self.convert(index, param, value) }
    }

    fn convert(&self, index: usize, param: &SequenceType, value: &mut Sequence) -> Result<()> {
        // Bodies pass a callback only what its type allows, so one that may return anything needs no wrapper.
        if let ItemType::Function(wanted) = &param.item
            && wanted.result.is_any()
            && value.single().is_some_and(|callback| callback.arity() == Some(wanted.params.len()))
        {
            return Ok(());
        }
        let within = |error: Error| error.within(format_args!("argument {} of {}", index + 1, self.name));
        *value = param.convert(value).map_err(within)?;
        Ok(())
    }

    /// As [`Self::call`], but it may take the arguments.
    #[inline]
    pub fn call_taking(&self, context: &mut dyn Context, args: &mut [Sequence]) -> Result<Sequence> {
        match self.declaration.body {
            Body::Changing(body) => body(context, std::mem::take(&mut args[0]), args),
            _ => self.call(context, args),
        }
    }

    /// Calls the function with arguments that are already coerced.
    #[inline]
    pub fn call(&self, context: &mut dyn Context, args: &[Sequence]) -> Result<Sequence> {
        let body = self.declaration.body;
        let mut item = match self.implicit {
            None => return body.call(context, args),
            Some(Implicit::Item) => context.item()?.into(),
            Some(Implicit::String) => context.item()?.to_str()?.into(),
        };
        self.coerce(args.len(), &mut item)?;
        match args {
            [] => body.call(context, &[item]),
            [first] => body.call(context, &[first.clone(), item]),
            _ => body.call(context, &[args, &[item]].concat()),
        }
    }
}
