//! `/`, `!`, `E[...]` and the set operators.

use axml_syntax::{BinaryOp, Span};
use axml_tree::{Document, Node, NodeId};
use axml_xdm::{Error, Item, Result, Sequence};
use smallvec::SmallVec;

use super::collection::indexed;
use super::content::Content;
use super::{At, streaming};
use crate::ahead::Patience;
use crate::pattern::{Pattern, Predicate, filter};
use crate::runtime::{BoxOp, Cx, Each, Flow, Lent, Op, go, hold, nodes_only};

/// Where a pattern starts.
pub enum Start {
    /// The code is that of the error if it is not a node.
    Focus(&'static str),
    /// At most one item.
    One(BoxOp),
    Many(BoxOp),
    /// A call of `collection`, or a variable, which may hold what one gave.
    Stored(BoxOp),
}

/// Axis steps from some nodes.
pub struct Steps {
    pub start: Start,
    pub pattern: Pattern,
    pub span: Span,
}

impl Steps {
    /// Hands over the starting nodes in document order, a document at a time.
    #[inline]
    fn starts(&self, cx: &Cx, mut each: impl FnMut(&Document, &[NodeId]) -> Result<Flow>) -> Result<Flow> {
        let mut one = |item: Lent, code| match item {
            Lent::Node(doc, id) => each(doc, &[id]),
            Lent::Other(item) => Err(nodes_only(code, "the start of a step", item)),
        };
        match &self.start {
            Start::Focus(code) => cx.focus().and_then(|focus| one(focus.item, *code)),
            Start::One(start) => start.each(cx, &mut |item| one(item, "XPTY0019")),
            Start::Many(start) => by_document(|each| start.each(cx, each), &mut each),
            Start::Stored(start) => start.eval(cx).and_then(|items| self.stored(cx, &items, &mut each)),
        }
        .at(&self.span)
    }

    fn stored(
        &self,
        cx: &Cx,
        items: &Sequence,
        each: &mut dyn FnMut(&Document, &[NodeId]) -> Result<Flow>,
    ) -> Result<Flow> {
        match indexed(cx, items) {
            Some(collection) => self.pattern.roots(cx, &collection, each),
            None => by_document(|each| Lent::each_of(items, each), each),
        }
    }
}

fn by_document(
    start: impl FnOnce(Each) -> Result<Flow>,
    each: &mut dyn FnMut(&Document, &[NodeId]) -> Result<Flow>,
) -> Result<Flow> {
    let mut runs = SmallVec::<[(Document, SmallVec<[NodeId; 4]>); 1]>::new();
    start(&mut |item| {
        match (item, runs.last_mut()) {
            (Lent::Node(doc, id), Some((latest, ids))) if latest == doc => ids.push(id),
            (Lent::Node(doc, id), _) => runs.push((doc.clone(), smallvec::smallvec![id])),
            (Lent::Other(item), _) => return Err(nodes_only("XPTY0019", "the start of a step", item)),
        }
        Ok(Flow::More)
    })?;
    if runs.len() > 1 {
        runs.sort_by(|a, b| a.0.cmp(&b.0));
        runs.dedup_by(|(doc, ids), (kept_doc, kept)| (doc == kept_doc).then(|| kept.append(ids)).is_some());
    }
    for (doc, ids) in &mut runs {
        ids.sort_unstable();
        ids.dedup();
        go!(each(doc, ids));
    }
    Ok(Flow::More)
}

impl Op for Steps {
    streaming!();

    fn each(&self, cx: &Cx, each: Each) -> Result<Flow> {
        self.starts(cx, |doc, ids| self.pattern.each(cx, doc, ids, &mut |id| each(Lent::Node(doc, id))))
    }

    fn count(&self, cx: &Cx) -> Result<usize> {
        let mut count = 0;
        let mut add = |doc: &Document, ids: &[NodeId]| {
            count += self.pattern.count(cx, doc, ids)?;
            Ok(Flow::More)
        };
        if let Start::Stored(start) = &self.start {
            let items = start.eval(cx)?;
            if let Some(total) = indexed(cx, &items).and_then(|collection| self.pattern.total(&collection)) {
                return Ok(total);
            }
            self.stored(cx, &items, &mut add).at(&self.span)?;
        } else {
            self.starts(cx, add)?;
        }
        Ok(count)
    }

    fn exists(&self, cx: &Cx) -> Result<bool> {
        Ok(self.starts(cx, |doc, ids| self.pattern.each(cx, doc, ids, &mut |_| Ok(Flow::Stop)))?
            == Flow::Stop)
    }

    fn ebv(&self, cx: &Cx) -> Result<bool> {
        self.exists(cx)
    }
}

/// `lhs ! rhs`, and `lhs/rhs` apart from its ordering.
pub struct Map {
    pub lhs: BoxOp,
    pub rhs: BoxOp,
    pub needs_size: bool,
    /// The span of a `/`, whose left side must give nodes.
    pub slash: Option<Span>,
    pub patient: bool,
}

impl Map {
    fn foci(&self, cx: &Cx, mut each: impl FnMut(&Cx) -> Result<Flow>) -> Result<Flow> {
        let all = self.needs_size.then(|| self.lhs.eval(cx)).transpose()?;
        let (mut position, size) = (0, all.as_ref().map_or(0, Sequence::len));
        let mut patience = Patience::new(self.patient);
        let mut visit = |item: Lent| {
            if let (Lent::Other(item), Some(span)) = (item, &self.slash) {
                return Err(nodes_only("XPTY0019", "the left side of `/`", item)).at(span);
            }
            cx.tick()?;
            position += 1;
            patience.turn(each(&cx.at(item, position, size)))
        };
        let flow = match &all {
            Some(all) => Lent::each_of(all, &mut visit),
            None => self.lhs.each(cx, &mut visit),
        };
        patience.end(flow)
    }
}

impl Op for Map {
    streaming!();

    fn each(&self, cx: &Cx, each: Each) -> Result<Flow> {
        self.foci(cx, |cx| self.rhs.each(cx, each))
    }

    fn emit(&self, cx: &Cx, content: &mut Content) -> Result<()> {
        self.foci(cx, |cx| self.rhs.emit(cx, content).map(|()| Flow::More)).map(drop)
    }
}

fn in_order(mut nodes: Vec<Node>) -> Vec<Node> {
    // A stable sort merges the ordered runs that unions and paths give.
    nodes.sort();
    nodes.dedup();
    nodes
}

/// The result of a `/` whose right side is not a step: nodes in document order, or else no node.
pub struct Ordered(pub BoxOp, pub Span);

impl Op for Ordered {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        let items = self.0.eval(cx)?;
        match items.iter().filter(|item| item.as_node().is_some()).count() {
            nodes if nodes == 0 || items.len() == 1 => Ok(items),
            nodes if nodes == items.len() => {
                let nodes = items
                    .into_iter()
                    .filter_map(|item| if let Item::Node(node) = item { Some(node) } else { None });
                Ok(in_order(nodes.collect()).into_iter().collect())
            }
            _ => Err(Error::new("XPTY0018", "the last step gives both nodes and other items")).at(&self.1),
        }
    }
}

/// `union`, `intersect` or `except`.
pub struct Combine {
    pub op: BinaryOp,
    pub lhs: BoxOp,
    pub rhs: BoxOp,
    pub span: Span,
}

fn gather(op: &dyn Op, cx: &Cx, nodes: &mut Vec<Node>) -> Result<Flow> {
    op.each(cx, &mut |item| match item {
        Lent::Node(doc, id) => {
            nodes.push(Node { doc: doc.clone(), id });
            hold(nodes.len()).map(|()| Flow::More)
        }
        Lent::Other(item) => Err(nodes_only("XPTY0004", "each item of the operand", item)),
    })
}

impl Op for Combine {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        let (mut nodes, mut others) = (Vec::new(), Vec::new());
        gather(&*self.lhs, cx, &mut nodes).at(&self.span)?;
        gather(&*self.rhs, cx, if self.op == BinaryOp::Union { &mut nodes } else { &mut others })
            .at(&self.span)?;
        let (others, keep_shared) = (in_order(others), self.op == BinaryOp::Intersect);
        Ok(in_order(nodes)
            .into_iter()
            .filter(|node| others.binary_search(node).is_ok() == keep_shared)
            .collect())
    }
}

/// `base[a][b]...`
pub struct Filter {
    pub base: BoxOp,
    pub predicates: Vec<Predicate>,
    pub span: Span,
}

impl Filter {
    /// Applies the leading predicates that only slice a stored sequence, and gives the others.
    fn slice(&self, cx: &Cx) -> Result<(Sequence, &[Predicate])> {
        let (mut items, mut rest) = (self.base.eval(cx)?, &self.predicates[..]);
        while let Some((first, later)) = rest.split_first() {
            let last = || items.len().saturating_sub(1)..items.len();
            let Some(window) = matches!(first, Predicate::Last).then(last).or_else(|| first.window(cx))
            else {
                break;
            };
            (items, rest) = (items.slice(window), later);
        }
        Ok((items, rest))
    }

    fn only_slices(&self) -> bool {
        !self.base.streams()
            && !matches!(
                self.predicates[0],
                Predicate::Condition(_) | Predicate::Patient(_) | Predicate::General { .. }
            )
    }
}

impl Op for Filter {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        if self.streams() {
            return crate::runtime::collect(self, cx);
        }
        let (items, rest) = self.slice(cx)?;
        if rest.is_empty() {
            return Ok(items);
        }
        let mut kept = Sequence::empty();
        filter(rest, cx, &mut |each| Lent::each_of(&items, each), &mut |item| {
            kept.push(item.to_item());
            hold(kept.len()).map(|()| Flow::More)
        })
        .at(&self.span)?;
        Ok(kept)
    }

    fn streams(&self) -> bool {
        !self.only_slices()
    }

    fn each(&self, cx: &Cx, each: Each) -> Result<Flow> {
        if self.only_slices() {
            let (items, rest) = self.slice(cx)?;
            return filter(rest, cx, &mut |each| Lent::each_of(&items, each), each).at(&self.span);
        }
        let wanted = || Some(self.predicates[0].window(cx)?.end);
        filter(&self.predicates, cx, &mut |each| self.base.first(cx, &wanted, each), each).at(&self.span)
    }
}

/// Applies the positional predicates of a child step to nodes that were found in a faster way than
/// from their parents, as for `//a[1]`.
pub struct AmongSiblings {
    pub nodes: BoxOp,
    pub predicates: Vec<Predicate>,
}

impl Op for AmongSiblings {
    streaming!();

    fn each(&self, cx: &Cx, each: Each) -> Result<Flow> {
        by_document(|each| self.nodes.each(cx, each), &mut |doc, ids| {
            let mut by_parent: Vec<_> = ids.iter().map(|&id| (doc.parent(id), id)).collect();
            by_parent.sort_unstable();
            let mut kept = Vec::new();
            for siblings in by_parent.chunk_by(|a, b| a.0 == b.0) {
                let mut source = |each: Each| {
                    for (_, id) in siblings {
                        go!(each(Lent::Node(doc, *id)));
                    }
                    Ok(Flow::More)
                };
                filter(&self.predicates, cx, &mut source, &mut |item| {
                    if let Lent::Node(_, id) = item {
                        kept.push(id);
                    }
                    Ok(Flow::More)
                })?;
            }
            kept.sort_unstable();
            for id in kept {
                go!(each(Lent::Node(doc, id)));
            }
            Ok(Flow::More)
        })
    }
}
