//! The checked tree of an expression: names are expanded, references resolved and sugar removed.

use axml_tree::Name;
use axml_xdm::{Arithmetic, Atomic, AtomicType, Comparison, NodeTest, SequenceType, Str};

use crate::flwor::Clause;

/// A range of bytes in the main module's text. Code from a library has the span of its import.
pub type Span = std::ops::Range<usize>;

/// One binding of a local variable, unique within its [`Module`](crate::Module).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VarId(pub u32);

/// An index into [`Module::globals`](crate::Module::globals).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GlobalId(pub u32);

/// An index into [`Module::functions`](crate::Module::functions).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(pub u32);

/// An expression and where it was written.
#[derive(Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

/// The forms of expression.
#[derive(Clone, Debug)]
pub enum ExprKind {
    Literal(Atomic),
    /// `(a, b, ...)`, or `()`. Never of one member.
    Sequence(Vec<Expr>),
    Var(VarId),
    Global(GlobalId),
    ContextItem,
    /// A leading `/`.
    Root,
    /// `lhs/rhs`. Left-deep, with `//` spelt out as a `descendant-or-self::node()` step.
    Path(Box<Expr>, Box<Expr>),
    /// An axis step from the context item. A name test is an element or attribute test, by the axis.
    Step {
        axis: Axis,
        test: NodeTest,
        predicates: Vec<Expr>,
    },
    /// `base[predicate]`.
    Filter(Box<Expr>, Box<Expr>),
    /// `lhs ! rhs`.
    Map(Box<Expr>, Box<Expr>),
    Binary(BinaryOp, Box<Expr>, Box<Expr>),
    /// `-operand` or `+operand`.
    Unary {
        negate: bool,
        operand: Box<Expr>,
    },
    /// Condition, then, else.
    If(Box<Expr>, Box<Expr>, Box<Expr>),
    Flwor {
        clauses: Vec<Clause>,
        ret: Box<Expr>,
    },
    /// `some` or `every` over one variable; several variables nest.
    Quantified {
        every: bool,
        var: Binding,
        source: Box<Expr>,
        test: Box<Expr>,
    },
    Switch {
        operand: Box<Expr>,
        cases: Vec<SwitchCase>,
        default: Box<Expr>,
    },
    /// The last case is the default, and has no types.
    Typeswitch {
        operand: Box<Expr>,
        cases: Vec<TypeCase>,
    },
    Try {
        body: Box<Expr>,
        catches: Vec<Catch>,
    },
    InstanceOf(Box<Expr>, Box<SequenceType>),
    Treat(Box<Expr>, Box<SequenceType>),
    /// `cast as`, and constructor functions such as `xs:date(...)`.
    Cast(Box<Expr>, CastTarget),
    Castable(Box<Expr>, CastTarget),
    /// A static call. `||` and string constructors are calls of `fn:concat` and `fn:string-join`.
    Call(Callee, Vec<Expr>),
    /// `name#arity`.
    FunctionRef(Callee, usize),
    /// `function(args)`, where `function` yields a function, map or array.
    Apply(Box<Expr>, Vec<Expr>),
    /// A call with `?` (`None`) among its arguments. A static one has a `FunctionRef` as function.
    Partial(Box<Expr>, Vec<Option<Expr>>),
    /// An inline function.
    Lambda(Box<Lambda>),
    /// `map { key: value, ... }`.
    NewMap(Vec<(Expr, Expr)>),
    /// `[a, b]`.
    SquareArray(Vec<Expr>),
    /// `array { members }`.
    CurlyArray(Box<Expr>),
    /// `base?key`, or `base?*` without a key. The unary form has `ContextItem` as base.
    Lookup(Box<Expr>, Option<Box<Expr>>),
    /// A direct or computed element constructor.
    Element(Box<Element>),
    /// The value joins its parts with nothing between, and the atoms of each part with spaces.
    Attribute(NodeName, Vec<Expr>),
    Document(Box<Expr>),
    Text(Box<Expr>),
    Comment(Box<Expr>),
    /// Target and content. A written target is a string literal.
    Pi(Box<Expr>, Box<Expr>),
    /// Prefix and URI. A written prefix is a string literal.
    Namespace(Box<Expr>, Box<Expr>),
    /// An updating expression of XQuery Update.
    Update(Box<Update>),
    /// `copy $v := source, ... modify ... return ...`.
    Copy {
        copies: Vec<(VarId, Expr)>,
        modify: Box<Expr>,
        ret: Box<Expr>,
    },
    /// The items of a plan's channel, written `axml:receive("c1")`.
    Receive(Str),
}

/// The direction of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Axis {
    Child,
    Descendant,
    Attribute,
    SelfNode,
    DescendantOrSelf,
    FollowingSibling,
    Following,
    Parent,
    Ancestor,
    PrecedingSibling,
    Preceding,
    AncestorOrSelf,
}

/// An operator whose operands both see the enclosing focus.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOp {
    Or,
    And,
    /// `eq`, `lt`, ...
    Value(Comparison),
    /// `=`, `<`, ...
    General(Comparison),
    Is,
    /// `<<`.
    Precedes,
    /// `>>`.
    Follows,
    /// `to`.
    Range,
    Arithmetic(Arithmetic),
    Union,
    Intersect,
    Except,
}

/// What a static call or function reference names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Callee {
    /// A function of the library, known to exist with the arity used.
    Builtin(Name),
    User(FunctionId),
    /// A constructor function. Only in a `FunctionRef`: a call of one is a `Cast`.
    Constructor(CastTarget),
}

/// The type of a cast.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CastTarget {
    /// The atomic type, or for a list type that of its members.
    pub ty: AtomicType,
    /// `xs:NMTOKENS`, `xs:IDREFS` or `xs:ENTITIES`: the operand is split at white space.
    pub list: bool,
    /// The operand may be empty.
    pub optional: bool,
}

/// A variable being bound, with its declared type.
#[derive(Clone, Debug)]
pub struct Binding {
    pub id: VarId,
    pub ty: Option<SequenceType>,
}

/// `case a case b return body`.
#[derive(Clone, Debug)]
pub struct SwitchCase {
    pub values: Vec<Expr>,
    pub body: Expr,
}

/// `case $var as a | b return body`.
#[derive(Clone, Debug)]
pub struct TypeCase {
    pub var: Option<VarId>,
    pub types: Vec<SequenceType>,
    pub body: Expr,
}

/// A name in which either part may be a wildcard (`None`).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamePattern {
    pub uri: Option<Str>,
    pub local: Option<Str>,
}

/// The local names of the `$err:` variables, in the order of [`Catch::vars`].
pub const CATCH_VARIABLES: [&str; 7] =
    ["code", "description", "value", "module", "line-number", "column-number", "additional"];

/// `catch codes { body }`.
#[derive(Clone, Debug)]
pub struct Catch {
    pub codes: Vec<NamePattern>,
    /// The variables of [`CATCH_VARIABLES`].
    pub vars: [VarId; 7],
    pub body: Expr,
}

/// The parameters, declared result and body of an inline or declared function.
#[derive(Clone, Debug)]
pub struct Lambda {
    pub params: Vec<Binding>,
    pub result: Option<SequenceType>,
    pub body: Expr,
}

/// The name of a constructed element or attribute.
#[derive(Clone, Debug)]
pub enum NodeName {
    Fixed(Name),
    Computed(Box<Expr>),
}

/// An element constructor.
#[derive(Clone, Debug)]
pub struct Element {
    pub name: NodeName,
    /// The `xmlns` attributes of this tag as (prefix, URI), where the default has prefix `""`.
    /// They extend the static context of `content`.
    pub namespaces: Vec<(Str, Str)>,
    /// Written as a tag rather than with the `element` keyword.
    pub direct: bool,
    /// Written right inside another tag, with no braces, so `declare copy-namespaces` does not apply.
    pub nested: bool,
    /// The written attributes, then the parts of the content. Adjacent atoms are joined by a space
    /// within a part but not across parts. Written text is a string `Literal`.
    pub content: Vec<Expr>,
}

/// Where `insert` puts its nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InsertAt {
    Into,
    First,
    Last,
    Before,
    After,
}

/// The basic updating expressions.
#[derive(Clone, Debug)]
pub enum Update {
    Insert { source: Expr, at: InsertAt, target: Expr },
    Delete { target: Expr },
    Replace { target: Expr, with: Expr },
    ReplaceValue { target: Expr, with: Expr },
    Rename { target: Expr, name: Expr },
}

impl Clone for Expr {
    fn clone(&self) -> Self {
        axml_xdm::recurse(|| Expr::new(self.kind.clone(), self.span.clone()))
    }
}

impl CastTarget {
    /// The target that a type's name stands for.
    pub fn new(kind: AtomicType, optional: bool) -> Self {
        let member = kind.list_member();
        CastTarget { ty: member.unwrap_or(kind), list: member.is_some(), optional }
    }

    /// The type as it is named, which may be a list type.
    pub fn kind(self) -> AtomicType {
        let lists = [AtomicType::NmTokens, AtomicType::IdRefs, AtomicType::Entities];
        lists.into_iter().find(|list| self.list && list.list_member() == Some(self.ty)).unwrap_or(self.ty)
    }
}

impl Expr {
    /// An expression written at `span`.
    pub fn new(kind: ExprKind, span: Span) -> Self {
        Expr { kind, span }
    }

    /// `()`.
    pub fn empty(span: Span) -> Self {
        Expr::new(ExprKind::Sequence(Vec::new()), span)
    }

    /// A string literal.
    pub fn string(text: impl Into<Str>, span: Span) -> Self {
        Expr::new(ExprKind::Literal(Atomic::String(text.into())), span)
    }

    /// A call of the built-in `fn:{local}`.
    pub fn call(local: &str, args: Vec<Expr>, span: Span) -> Self {
        Expr::new(ExprKind::Call(Callee::Builtin(Name::new("fn", crate::ns::FN, local)), args), span)
    }

    /// Whether this is the step that `//` stands for.
    pub fn is_any_depth(&self) -> bool {
        matches!(&self.kind, ExprKind::Step { axis: Axis::DescendantOrSelf, test: NodeTest::Any, predicates }
            if predicates.is_empty())
    }

    /// The text of a string literal.
    pub fn as_string(&self) -> Option<&str> {
        match &self.kind {
            ExprKind::Literal(Atomic::String(text)) => Some(text),
            _ => None,
        }
    }

    /// The arguments, if this is a call of the built-in with that namespace and local name.
    pub fn as_call(&self, uri: &str, local: &str) -> Option<&[Expr]> {
        match &self.kind {
            ExprKind::Call(Callee::Builtin(name), args) if name.local() == local && name.uri() == uri => {
                Some(args)
            }
            _ => None,
        }
    }

    /// Moves the expression out, leaving `()`.
    pub fn take(&mut self) -> Expr {
        let span = self.span.clone();
        std::mem::replace(self, Expr::empty(span))
    }
}

impl Axis {
    /// Every axis.
    pub const ALL: [Axis; 12] = [
        Axis::Child,
        Axis::Descendant,
        Axis::Attribute,
        Axis::SelfNode,
        Axis::DescendantOrSelf,
        Axis::FollowingSibling,
        Axis::Following,
        Axis::Parent,
        Axis::Ancestor,
        Axis::PrecedingSibling,
        Axis::Preceding,
        Axis::AncestorOrSelf,
    ];

    /// The name written before `::`.
    pub fn keyword(self) -> &'static str {
        match self {
            Axis::Child => "child",
            Axis::Descendant => "descendant",
            Axis::Attribute => "attribute",
            Axis::SelfNode => "self",
            Axis::DescendantOrSelf => "descendant-or-self",
            Axis::FollowingSibling => "following-sibling",
            Axis::Following => "following",
            Axis::Parent => "parent",
            Axis::Ancestor => "ancestor",
            Axis::PrecedingSibling => "preceding-sibling",
            Axis::Preceding => "preceding",
            Axis::AncestorOrSelf => "ancestor-or-self",
        }
    }

    /// Whether positions count against document order.
    pub fn is_reverse(self) -> bool {
        matches!(
            self,
            Axis::Parent | Axis::Ancestor | Axis::PrecedingSibling | Axis::Preceding | Axis::AncestorOrSelf
        )
    }
}
