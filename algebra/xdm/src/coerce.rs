//! The function conversion rules: atomization, casting of untyped values, promotion, and function
//! coercion.

use std::sync::Arc;

use axml_tree::Name;

use crate::{
    Atomic, AtomicType, Callable, Error, Function, Item, ItemType, Result, Sequence, SequenceType, Signature,
    from_text, hold, recurse,
};

impl SequenceType {
    /// Converts a value that is handed to, or returned from, a function.
    #[inline]
    pub fn coerce(&self, value: Sequence) -> Result<Sequence> {
        if self.takes_as_is(&value) { Ok(value) } else { self.convert(&value) }
    }

    /// Whether the value needs no conversion.
    #[inline(always)]
    pub fn takes_as_is(&self, value: &Sequence) -> bool {
        match (&self.item, value.single()) {
            (ItemType::Item, _) => self.occurrence.allows(value.len()),
            (ItemType::Atomic(AtomicType::Integer), Some(Item::Atomic(Atomic::Integer(_))))
            | (ItemType::Atomic(AtomicType::Double), Some(Item::Atomic(Atomic::Double(_))))
            | (ItemType::Atomic(AtomicType::String), Some(Item::Atomic(Atomic::String(_)))) => {
                self.occurrence.allows(1)
            }
            (ItemType::Atomic(kind), Some(Item::Atomic(atomic))) => {
                self.occurrence.allows(1)
                    && (*kind == AtomicType::AnyAtomic || atomic.kind().is_subtype_of(*kind))
            }
            (ItemType::Function(_), _) => false,
            _ => self.matches(value),
        }
    }

    /// [`Self::coerce`], without first asking whether there is anything to do.
    pub fn convert(&self, value: &Sequence) -> Result<Sequence> {
        if let (ItemType::Atomic(kind), true) = (&self.item, self.occurrence.allows(1)) {
            match (value.single(), kind) {
                (Some(Item::Node(node)), AtomicType::String) => return Ok(node.string_value().into()),
                (Some(Item::Node(node)), AtomicType::AnyAtomic) => return Ok(Item::typed_value(node).into()),
                (Some(Item::Atomic(Atomic::Integer(n))), AtomicType::Double) => return Ok((*n as f64).into()),
                _ => {}
            }
        }
        let converted = match (&self.item, value.single()) {
            _ if value.as_range().is_some() && !self.occurrence.allows(value.len()) => value.clone(),
            (ItemType::Atomic(kind), Some(Item::Node(node))) if Item::is_untyped(node.kind()) => {
                from_text(&node.doc.string_value(node.id), *kind)?.into()
            }
            (ItemType::Atomic(kind), Some(Item::Atomic(atomic))) => promote(atomic.clone(), *kind)?.into(),
            (ItemType::Atomic(kind), _) => {
                let mut converted = Vec::new();
                value.atomize_with(|atomic| {
                    converted.push(promote(atomic, *kind)?.into());
                    hold(converted.len())
                })?;
                converted.into()
            }
            (ItemType::Function(wanted), _) if value.as_range().is_none() => {
                value.iter().map(|item| adapt(item.into_owned(), wanted)).collect()
            }
            _ => value.clone(),
        };
        if self.matches(&converted) { Ok(converted) } else { Err(self.mismatch(&converted)) }
    }

    /// The `XPTY0004` for a value that is not of this type.
    #[cold]
    pub fn mismatch(&self, value: &Sequence) -> Error {
        let stray = value
            .iter()
            .find(|item| !self.item.matches(item))
            .filter(|_| self.occurrence.allows(value.len()));
        let found =
            stray.map_or_else(|| value.describe(), |item| Sequence::from(item.into_owned()).describe());
        Error::new("XPTY0004", format!("expected {self}, found {found}"))
    }
}

#[inline]
fn promote(value: Atomic, wanted: AtomicType) -> Result<Atomic> {
    Ok(match (value, wanted) {
        (value, AtomicType::AnyAtomic) => value,
        (Atomic::Untyped(text) | Atomic::AnyUri(text), AtomicType::String) => Atomic::String(text),
        (Atomic::Untyped(text), _) => from_text(&text, wanted)?,
        (value, AtomicType::Double) => value.as_f64().map_or(value, Atomic::Double),
        (value @ Atomic::Double(_), _) => value,
        (value, AtomicType::Float) => value.as_f32().map_or(value, Atomic::Float),
        (value, _) => value,
    })
}

/// Gives a function the wanted signature. Any other item is left for the caller to refuse.
fn adapt(item: Item, wanted: &Arc<Signature>) -> Item {
    match &item {
        Item::Function(function) if *function.signature() == **wanted => item,
        _ if item.arity() != Some(wanted.params.len()) => item,
        _ => Function::new(Adapted { inner: item, signature: wanted.clone() }).into(),
    }
}

struct Adapted {
    inner: Item,
    signature: Arc<Signature>,
}

impl Callable for Adapted {
    fn name(&self) -> Option<&Name> {
        if let Item::Function(function) = &self.inner { function.name() } else { None }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn call(&self, args: &[Sequence]) -> Result<Sequence> {
        let mut pairs = self.signature.params.iter().zip(args);
        let result = if pairs.clone().all(|(param, arg)| param.takes_as_is(arg)) {
            recurse(|| self.inner.call(args))
        } else {
            let args: Vec<_> =
                pairs.by_ref().map(|(param, arg)| param.coerce(arg.clone())).collect::<Result<_>>()?;
            recurse(|| self.inner.call(&args))
        };
        self.signature.result.coerce(result?).map_err(|error| error.within("the result of the function"))
    }
}

impl Drop for Adapted {
    fn drop(&mut self) {
        recurse(|| self.inner = false.into());
    }
}
