//! `/`, `!`, `E[...]` and the set operators.

use axml_syntax::{BinaryOp, Span};
use axml_tree::{Document, Node, NodeId};
use axml_xdm::{Error, Item, Result, Sequence, recurse};
use smallvec::SmallVec;

use super::collection::indexed;
use super::content::Content;
use super::{At, streaming};
use crate::ahead::Patience;
use crate::parallel::{Extent, Part, Runs, feed, has_extent};
use crate::pattern::{Pattern, Predicate, Starts, drain, filter};
use crate::runtime::{BoxOp, Cx, Each, Flow, Lent, Op, Pick, Slot, go, hold, nodes_only};

/// Where a pattern starts.
pub enum Start {
    /// The code is that of the error if it is not a node.
    Focus(&'static str),
    /// At most one item.
    One(BoxOp),
    /// Read in its slot while it holds one item, and else through the operator.
    Variable(Slot, BoxOp),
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
    #[inline(always)]
    fn starts(&self, cx: &Cx, mut each: impl FnMut(Starts) -> Result<Flow>) -> Result<Flow> {
        if let Some(part) = cx.frame.take_part() {
            return match &*part {
                Part::Matches(start, within) => {
                    each((&start.doc, &[start.id], within.as_ref())).at(&self.span)
                }
                Part::Items(roots) => {
                    by_document(|each| Lent::each_of(roots, each), &mut |doc, ids| each((doc, ids, None)))
                        .at(&self.span)
                }
            };
        }
        let mut one = |item: Lent, code| match item {
            Lent::Node(doc, id) => each((doc, &[id], None)),
            Lent::Other(item) => Err(nodes_only(code, "the start of a step", item)),
        };
        match &self.start {
            Start::Focus(code) => cx.focus().and_then(|focus| one(focus.item, *code)),
            Start::Variable(slot, _) if let Some(item) = cx.frame.get(*slot).single() => {
                one(item, "XPTY0019")
            }
            Start::One(start) => start.each(cx, &mut |item| one(item, "XPTY0019")),
            Start::Many(start) if start.streams() => {
                by_document(|each| start.each(cx, each), &mut |doc, ids| each((doc, ids, None)))
            }
            Start::Many(start) | Start::Variable(_, start) | Start::Stored(start) => {
                start.lend(cx, &mut |items| match items.single() {
                    Some(Item::Node(node)) => each((&node.doc, &[node.id], None)),
                    _ => self.stored(cx, items, &mut |doc, ids| each((doc, ids, None))),
                })
            }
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
        self.starts(cx, |starts| self.pattern.each(cx, starts, &mut |id| each(Lent::Node(starts.0, id))))
    }

    fn count(&self, cx: &Cx) -> Result<usize> {
        if let Start::Stored(start) | Start::Variable(_, start) = &self.start
            && let Some(test) = self.pattern.only_descent()
            && let Some(collection) = indexed(cx, &start.eval(cx)?)
        {
            return Ok(collection.count_descendants(test));
        }
        let mut count = 0;
        self.starts(cx, |starts| {
            count += self.pattern.count(cx, starts)?;
            Ok(Flow::More)
        })?;
        Ok(count)
    }

    fn each_at(&self, cx: &Cx, pick: Pick, each: Each) -> Result<Option<Flow>> {
        let (Some(test), Start::One(_) | Start::Focus(_)) = (self.pattern.only_descent(), &self.start) else {
            return Ok(None);
        };
        let mut flow = None;
        self.starts(cx, |(doc, ids, _)| {
            let all = doc.descendants(ids[0], test);
            if let Some(window) = pick(Lent::Node(doc, ids[0]), all.clone().count()) {
                flow =
                    Some(drain(all.skip(window.start).take(window.len()), |id| each(Lent::Node(doc, id)))?);
            }
            Ok(Flow::More)
        })?;
        Ok(flow)
    }

    fn exists(&self, cx: &Cx) -> Result<bool> {
        let stop_if_any =
            |starts: Starts| Ok(if self.pattern.exists(cx, starts)? { Flow::Stop } else { Flow::More });
        Ok(self.starts(cx, stop_if_any)? == Flow::Stop)
    }

    fn divides(&self) -> bool {
        match self.start {
            Start::Stored(_) => self.pattern.scans(),
            Start::Many(_) => false,
            _ => self.pattern.divides(),
        }
    }

    fn extent(&self, cx: &Cx, runs: Runs) -> Result<Option<Extent>> {
        let large = |item: Lent| match item {
            Lent::Node(doc, id) => Some(self.pattern.pages(cx, doc, id))
                .filter(|pages| !pages.is_empty())
                .map(|pages| Extent::Pages(doc.node(id), pages)),
            Lent::Other(_) => None,
        };
        match (&self.start, runs) {
            (Start::Focus(_), _) => Ok(cx.focus.and_then(|focus| large(focus.item))),
            (Start::Variable(slot, _), _) => Ok(cx.frame.get(*slot).single().and_then(large)),
            (Start::Stored(start), Runs::Once) => {
                let roots = start.eval(cx)?;
                Ok(indexed(cx, &roots).map(|_| Extent::Items(roots)))
            }
            // The start may be costly, so it is kept even if there is one part.
            (Start::One(_), Runs::Once) => {
                let mut extent = Extent::Items(Sequence::empty());
                self.starts(cx, |(doc, ids, _)| {
                    extent = Extent::Pages(doc.node(ids[0]), self.pattern.pages(cx, doc, ids[0]));
                    Ok(Flow::More)
                })?;
                Ok(Some(extent))
            }
            _ => Ok(None),
        }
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
    /// The right side reads neither the position nor the size.
    pub ignores_position: bool,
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
            None => feed(&*self.lhs, cx, &mut visit),
        };
        patience.end(flow)
    }
}

impl Op for Map {
    streaming!();

    fn each(&self, cx: &Cx, each: Each) -> Result<Flow> {
        self.foci(cx, |cx| self.rhs.each(cx, each))
    }

    fn divides(&self) -> bool {
        self.ignores_position && has_extent(&*self.lhs)
    }

    fn extent(&self, cx: &Cx, runs: Runs) -> Result<Option<Extent>> {
        Extent::of_source(&*self.lhs, cx, runs)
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

/// From this index on, an item is sought by page.
const FAR: usize = 64;

/// `base[a][b]...`
pub struct Filter {
    pub base: BoxOp,
    pub predicates: Vec<Predicate>,
    pub span: Span,
}

impl Filter {
    /// Applies the predicates to a stored sequence. The leading ones that pick positions read no item.
    fn pick(&self, cx: &Cx, items: &Sequence, predicates: &[Predicate], each: Each) -> Result<Flow> {
        let Some((first, later)) = predicates.split_first() else { return Lent::each_of(items, each) };
        match first.window_of(cx, items) {
            Some(window) if window.len() == 1 && later.is_empty() => {
                items.iter().nth(window.start).map_or(Ok(Flow::More), |item| each((&*item).into()))
            }
            Some(window) => recurse(|| self.pick(cx, &items.slice(window), later, each)),
            None => filter(predicates, cx, &mut |each| Lent::each_of(items, each), each).at(&self.span),
        }
    }

    fn only_slices(&self) -> bool {
        !self.base.streams()
            && !matches!(
                self.predicates[0],
                Predicate::Condition(_) | Predicate::Patient(_) | Predicate::General { by_size: None, .. }
            )
    }
}

impl Op for Filter {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        if self.streams() {
            return crate::runtime::collect(self, cx);
        }
        let mut kept = Sequence::empty();
        self.base.lend(cx, &mut |items| match &self.predicates[..] {
            [only] if let Some(window) = only.window_of(cx, items) => {
                kept = items.slice(window);
                Ok(Flow::More)
            }
            all => self.pick(cx, items, all, &mut |item| {
                kept.push(item.to_item());
                hold(kept.len()).map(|()| Flow::More)
            }),
        })?;
        Ok(kept)
    }

    fn streams(&self) -> bool {
        !self.only_slices()
    }

    fn each(&self, cx: &Cx, each: Each) -> Result<Flow> {
        if self.only_slices() {
            return self.base.lend(cx, &mut |items| self.pick(cx, items, &self.predicates, each));
        }
        // The first few items are found sooner than all are counted.
        if let [
            only @ (Predicate::Last | Predicate::Nth(FAR..) | Predicate::General { by_size: Some(_), .. }),
        ] = &self.predicates[..]
            && let Some(flow) = self.base.each_at(cx, &|any, size| only.window_among(cx, any, size), each)?
        {
            return Ok(flow);
        }
        let wanted = || Some(self.predicates[0].window(cx)?.end);
        let mut source = |each: Each| match self.predicates[0] {
            Predicate::Condition(_) => feed(&*self.base, cx, each),
            _ => self.base.first(cx, &wanted, each),
        };
        filter(&self.predicates, cx, &mut source, each).at(&self.span)
    }

    fn divides(&self) -> bool {
        self.predicates.iter().all(|predicate| matches!(predicate, Predicate::Condition(_)))
            && has_extent(&*self.base)
    }

    fn extent(&self, cx: &Cx, runs: Runs) -> Result<Option<Extent>> {
        Extent::of_source(&*self.base, cx, runs)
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
