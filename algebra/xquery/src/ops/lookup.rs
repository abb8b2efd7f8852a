//! Constructors of maps and arrays, and `?`.

use axml_syntax::Span;
use axml_xdm::{Array, Error, Item, MapBuilder, Result, Sequence};

use super::At;
use crate::runtime::{BoxOp, Cx, Flow, Lent, Op, hold};

pub struct NewMap(pub Vec<(BoxOp, BoxOp)>, pub Span);

impl Op for NewMap {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        let mut map = MapBuilder::with_capacity(self.0.len());
        for (key, value) in &self.0 {
            let key = key.atoms(cx).and_then(|key| key.atomize_one()).at(&self.1)?;
            if map.insert(key.clone(), value.eval(cx)?).is_some() {
                let key = Sequence::from(key).describe();
                return Err(Error::new("XQDY0137", format!("the map has the key {key} twice"))).at(&self.1);
            }
        }
        Ok(map.finish().into())
    }
}

pub struct SquareArray(pub Vec<BoxOp>);

impl Op for SquareArray {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        Ok(Array::new(self.0.iter().map(|member| member.eval(cx)).collect::<Result<_>>()?).into())
    }
}

pub struct CurlyArray(pub BoxOp);

impl Op for CurlyArray {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        let items = self.0.eval(cx)?;
        hold(items.len())?;
        Ok(Array::new(items.into_iter().map(Sequence::from).collect()).into())
    }
}

pub struct Lookup {
    pub base: BoxOp,
    /// `None` for `?*`.
    pub key: Option<BoxOp>,
    pub span: Span,
}

impl Lookup {
    fn look(&self, cx: &Cx, item: Lent, found: &mut Sequence) -> Result<Flow> {
        match (item, &self.key) {
            (Lent::Other(Item::Map(map)), None) => {
                map.iter().for_each(|(_, value)| found.append(value.clone()))
            }
            (Lent::Other(Item::Array(array)), None) => {
                array.iter().for_each(|member| found.append(member.clone()))
            }
            (Lent::Other(table @ (Item::Map(_) | Item::Array(_))), Some(key)) => {
                key.each(cx, &mut |key| {
                    key.atomize(|key| table.look_up(&key.into()).map(|value| found.append(value.clone())))?;
                    hold(found.len()).map(|()| Flow::More)
                })?;
            }
            _ => {
                let found = Sequence::from(item.to_item()).describe();
                return Err(Error::new(
                    "XPTY0004",
                    format!("`?` needs a map or an array, and was given {found}"),
                ));
            }
        }
        hold(found.len()).map(|()| Flow::More)
    }
}

impl Op for Lookup {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        let mut found = Sequence::empty();
        self.base.each(cx, &mut |item| self.look(cx, item, &mut found)).at(&self.span)?;
        Ok(found)
    }
}
