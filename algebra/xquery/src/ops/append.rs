//! `a || b`, with no string in between, and in place if nothing else will read `a`.

use axml_functions::append;
use axml_xdm::{Atomic, Item, Result, Sequence, Str};

use super::At;
use super::builtin::Call;
use crate::runtime::{Cx, Each, Flow, Held, Lent, Op, Slot, hold, several};

pub struct Append {
    /// Of `fn:concat`.
    pub call: Call,
    /// The first argument is this variable, and is its last use.
    pub spent: Option<Slot>,
}

impl Append {
    /// The string of the first argument, taken from its variable.
    fn taken(&self, cx: &Cx) -> Option<Str> {
        let mut variable = cx.frame.get_unshared(self.spent?)?;
        let Held::Value(value) = &mut *variable else { return None };
        let Item::Atomic(Atomic::String(text)) = value.single_mut()? else { return None };
        Some(std::mem::take(text))
    }

    #[inline]
    fn text(&self, cx: &Cx) -> Result<Str> {
        let (mut text, first) = self.taken(cx).map_or((Str::new(), 0), |text| (text, 1));
        for (arg, number) in self.call.args.iter().zip(1..).skip(first) {
            let mut is_first = true;
            let mut add = |part: &str| {
                if !std::mem::take(&mut is_first) {
                    return Err(
                        several().within(format_args!("argument {number} of {}", self.call.builtin.name))
                    );
                }
                append(&mut text, part)?;
                hold(text.len() / 64)
            };
            arg.each(cx, &mut |item| {
                match item {
                    Lent::Node(doc, id) => add(&doc.string_value(id)),
                    Lent::Other(Item::Atomic(atom)) if let Some(part) = atom.as_str() => add(part),
                    Lent::Other(_) => item.atomize(|atom| add(&atom.to_str())),
                }
                .map(|()| Flow::More)
            })?;
        }
        Ok(text)
    }
}

impl Op for Append {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        self.text(cx).map(Sequence::from).at(&self.call.span)
    }

    fn each(&self, cx: &Cx, each: Each) -> Result<Flow> {
        each(Lent::Other(&self.text(cx).at(&self.call.span)?.into()))
    }
}
