//! Sites: one call element in one view, with its guard and parameters.

use std::collections::HashMap;
use std::sync::Arc;

use axml_tree::{ANY, Kind, Node, NodeId};
use axml_xdm::{Atomic, Item, Sequence};

use super::body::Reader;
use super::goal::within;
use super::graph::{Graph, Halt, Memo, Step};
use super::growth::MAX_ROUNDS;
use super::memory::Request;
use super::program::on_items;
use super::view::{Layout, Yields};
use super::world::{Callee, Outside, Script};
use crate::call::{Call, Code, Expression, Param, Target, is_blank, is_param};
use crate::demand::{Demand, Edge};
use crate::marks::{Marker, Marks};
use crate::matcher::Pattern;
use crate::parcel::{Parcel, Tracks};
use crate::splice::Yield;

#[derive(Default)]
pub(super) struct Site {
    pub memo: Memo<Yield>,
    /// The call that it made last.
    pub call: Option<usize>,
    /// The goal of that call, unless its result may be reused.
    goal: Option<usize>,
    /// Its request, or `None` under a false guard, once nothing can change that.
    request: Option<Option<Request>>,
    readers: HashMap<Code, Reader>,
    changes: usize,
    /// It is made although it stores its results.
    forced: bool,
}

impl Site {
    /// Its goal, if nothing can change which that is.
    pub fn fixed_goal(&self) -> Option<usize> {
        self.request.as_ref().and(self.goal)
    }
}

/// A site, and where it is.
#[derive(Clone, Copy)]
struct At<'a> {
    site: usize,
    view: usize,
    layout: &'a Layout,
    id: NodeId,
}

/// Whether a pattern would overlook a call element that stood in the place of its results.
fn overlooks_calls(residual: &Pattern) -> bool {
    let by_name = |finder: &crate::matcher::Finder| {
        finder.edge == Edge::Child
            && (finder.label.local().is_some_and(|local| local != "call")
                || !finder.label.allows(Kind::Element) && !finder.label.allows(Kind::Text))
    };
    !residual.whole && residual.steps.iter().all(|step| by_name(&step.finder))
}

impl Graph<'_> {
    pub fn site_at(&self, place: (usize, NodeId)) -> Option<&Site> {
        self.site_numbers.get(&place).map(|&site| &self.sites[site])
    }

    /// Makes the call `id` whatever its mode. `None` means that its guard is false.
    pub fn force(&mut self, view: usize, id: NodeId) -> Step<Option<Yield>> {
        let site = self.site_number(view, id);
        self.sites[site].forced = true;
        let yielded = self.site(view, id)?;
        Ok(self.sites[site].call.map(|_| yielded))
    }

    /// Makes the call `id`, but not the calls in its answer. The peer is the author of those.
    pub fn step(&mut self, view: usize, id: NodeId) -> Step<(Sequence, axml_xdm::Str)> {
        let (site, layout) = (self.site_number(view, id), self.views[view].layout.clone());
        let (at, doc) = (At { site, view, layout: &layout, id }, &layout.raw.doc);
        let call = Call::read(doc, id)?;
        let request = if call.stores { None } else { self.request(at, &call)? };
        let Some(request) = request else {
            let stored = doc.children(id, &ANY).filter(|&child| call.stores && !is_param(doc, child));
            return Ok((stored.map(|child| Item::from(doc.node(child))).collect(), layout.author.clone()));
        };
        let blame = |error| within(error, &request.callee);
        let returned = Halt::defer(self.as_returned(&request))?;
        self.session.world.check_author(&self.author(at)?)?;
        let (parcel, author) = returned.map_err(blame)?;
        let items = parcel.unpack(&mut Tracks::default())?;
        call.returns.iter().try_for_each(|returns| returns.check(&items)).map_err(blame)?;
        Ok((items, author))
    }

    fn site_number(&mut self, view: usize, id: NodeId) -> usize {
        *self.site_numbers.entry((view, id)).or_insert_with(|| {
            self.sites.push(Site::default());
            self.sites.len() - 1
        })
    }

    /// What the call element `id` yields.
    pub fn site(&mut self, view: usize, id: NodeId) -> Step<Yield> {
        let site = self.site_number(view, id);
        let value = self.visit(
            None,
            |graph| &mut graph.sites[site].memo,
            |graph| {
                let layout = graph.views[view].layout.clone();
                graph.activate(At { site, view, layout: &layout, id })
            },
        );
        value.unwrap_or_else(|| {
            self.unsure.mutual += 1;
            Ok(self.sites[site].memo.last.clone().unwrap_or_default())
        })
    }

    fn activate(&mut self, at: At) -> Step<Yield> {
        let (call, before) = (Call::read(&at.layout.raw.doc, at.id)?, self.unsure);
        if call.stores && !self.sites[at.site].forced {
            return self.kept(at);
        }
        let request = match self.sites[at.site].request.clone() {
            Some(request) => request,
            None => self.request(at, &call)?,
        };
        self.sites[at.site].request = (self.unsure == before).then(|| request.clone());
        let number = request.as_ref().map(|request| self.call_number(request));
        if std::mem::replace(&mut self.sites[at.site].call, number) != number {
            self.changed = true;
            self.sites[at.site].changes += 1;
        }
        if self.sites[at.site].changes > MAX_ROUNDS {
            return self.endless(format!("the parameters of a call still change after {MAX_ROUNDS} rounds"));
        }
        let Some(request) = request else { return Ok(Yield::default()) };
        let made = Halt::defer(self.make(at, &call, &request))?;
        self.session.world.check_author(&self.author(at)?)?;
        let yielded = made?;
        let sure = self.unsure.any == before.any;
        // Had this value come sooner, a sibling's parameters might have been others.
        self.changed |= !sure
            && self.sites[at.site]
                .memo
                .last
                .as_ref()
                .is_none_or(|last| last.parcel.is_empty() != yielded.parcel.is_empty());
        if let Some(Err(error)) =
            call.returns.as_ref().map(|returns| returns.check(&yielded.items(&mut Tracks::default())?))
        {
            self.object(within(error, &request.callee), sure)?;
        }
        Ok(yielded)
    }

    fn make(&mut self, at: At, call: &Call, request: &Request) -> Step<Yield> {
        let (world, before) = (&self.session.world, self.unsure);
        let Some(valid) = call.valid else {
            let demand =
                on_items(&at.layout.marks.sites.get(&at.id).map_or_else(Demand::whole, Pattern::demand));
            let demand =
                call.returns.as_ref().map_or_else(|| demand.clone(), |returns| returns.checkable(&demand));
            let goal = self.goal_of(request, &demand)?;
            self.sites[at.site].goal = Some(goal);
            return self.goal(goal);
        };
        if let Some(known) = world.recall(request.key, valid) {
            return Ok(known);
        }
        // A later query may need any part of it.
        let yielded = self.call(request, &Demand::whole())?;
        match self.unsure == before {
            true => world.remember(request.key, valid, yielded.clone()),
            false => self.keepsakes.push((request.key, valid, yielded.clone())),
        }
        Ok(yielded)
    }

    fn author(&self, at: At) -> axml_xdm::Result<axml_xdm::Str> {
        match crate::named_author(&at.layout.raw.doc, at.id) {
            Some(named) => self.session.world.note_claim(named).map(|()| named.into()),
            None => Ok(at.layout.author.clone()),
        }
    }

    fn request(&mut self, at: At, call: &Call) -> Step<Option<Request>> {
        let (world, author) = (&self.session.world, &self.author(at)?);
        if let Some(guard) = &call.when
            && !self.expression(at, guard, "when")?.ebv()?
        {
            return Ok(None);
        }
        let values = Halt::all(
            call.params
                .iter()
                .map(|param| Ok((param.name.clone(), Parcel::argument(&self.argument(at, param)?)?))),
        )?;
        world.check_author(author)?;
        let callee = match &call.target {
            Target::Service(name) => Callee::Service(world.service_name(name, Some(&world.base(author)))?),
            Target::Query(code) => Callee::Query(Script { code: code.clone(), author: author.clone() }),
            Target::Web(url) => {
                Callee::Outside(Outside { address: url.clone(), author: author.clone(), element: true })
            }
        };
        Ok(Some(Request::new(callee, values)))
    }

    /// The results that are stored in a call.
    fn kept(&mut self, at: At) -> Step<Yield> {
        let doc = &at.layout.raw.doc;
        if doc.children(at.id, &ANY).all(|id| is_param(doc, id) || is_blank(doc, id)) {
            return Ok(Yield::default());
        }
        let mut calls = at.layout.sites_below(at.id, &at.layout.marks);
        calls.retain(|&call| !doc.ancestors(call, &ANY).any(|above| above > at.id && is_param(doc, above)));
        let tree = at.layout.spliced_element(at.id, &self.yields(at.view, &calls)?)?;
        let content = tree.doc.children(tree.doc.root(), &ANY).filter(|&id| !is_param(&tree.doc, id));
        let content = content.map(|id| Item::from(tree.doc.node(id))).collect();
        let parcel = Parcel::pack(
            &content,
            &Pattern::new(&Demand::whole()),
            &Tracks::from_iter([(tree.doc.stamp(), tree.clone())]),
        )?;
        Ok(Yield { parcel: Arc::new(parcel), is_set: false })
    }

    /// The `select`, or else the content: its nodes if it has elements, and otherwise untyped text.
    fn argument(&mut self, at: At, param: &Param) -> Step<Sequence> {
        if let Some(select) = &param.select {
            return self.expression(at, select, "select");
        }
        let yields = self.yields(at.view, &at.layout.sites_below(param.id, &at.layout.marks))?;
        let doc = at.layout.spliced_element(param.id, &yields)?.doc;
        let content = || doc.children(doc.root(), &ANY).filter(|&id| !is_blank(&doc, id));
        if content().any(|id| doc.kind(id) == Kind::Element) {
            return Ok(content().map(|id| Item::from(doc.node(id))).collect());
        }
        let text = doc.string_value(doc.root());
        // White space around a call is layout.
        Ok(Atomic::untyped(if yields.is_empty() { &text } else { axml_xdm::lexical::trim(&text) }).into())
    }

    fn expression(&mut self, at: At, code: &Code, attribute: &str) -> Step<Sequence> {
        let named = |error| Halt::Failed(within(error, format_args!("{attribute}={:?}", code.text.as_str())));
        let expression = self.session.memory.expressions.get(code).map_err(named)?;
        let context = self.context(at, &expression)?;
        let mut reader = match self.sites[at.site].readers.remove(code) {
            Some(reader) => reader,
            None => self.reader(expression.demands.clone(), &self.author(at)?),
        };
        let value = self.evaluate(&mut reader, &expression.query, Some(context.into()), &[]);
        if matches!(value, Err(Halt::Waiting)) {
            self.sites[at.site].readers.insert(code.clone(), reader);
        }
        Ok(Halt::defer(value)?.map_err(named)?.0)
    }

    /// The call element in a tree where the other calls that the expression can meet are replaced.
    fn context(&mut self, at: At, expression: &Arc<Expression>) -> Step<Node> {
        let doc = &at.layout.raw.doc;
        let mark = || {
            let mut marker = Marker::new(&at.layout.tree);
            marker.reach(at.id, &expression.reach);
            marker.finish()
        };
        let used =
            expression.reach.0.iter().filter(|(_, pattern)| pattern.whole || !pattern.steps.is_empty());
        let starts = used.map(|(up, _)| (0..(*up)?).try_fold(at.id, |id, _| doc.parent(id)));
        let key = (
            Arc::as_ptr(expression) as usize,
            starts.chain(expression.walks_up.then_some(Some(at.id))).collect(),
        );
        let reached: Arc<Marks> =
            self.views[at.view].reached.entry(key).or_insert_with(|| Arc::new(mark())).clone();
        let others =
            reached.sites.keys().copied().filter(|&other| other != at.id && !doc.is_ancestor(other, at.id));
        let yields = Halt::all(others.map(|other| {
            let before = self.unsure;
            match self.site(at.view, other) {
                // Calls that read each other start from nothing, and are made again if that was wrong.
                Err(_) if self.unsure.mutual != before.mutual => Ok((other, Yield::default())),
                yielded => Ok((other, yielded?)),
            }
        }))?;
        let yields: Yields = yields.into_iter().collect();
        let unseen = |(id, residual): (&NodeId, &Pattern)| {
            overlooks_calls(residual) && yields.get(id).is_none_or(|yielded| !yielded.parcel.meets(residual))
        };
        if reached.sites.iter().all(unseen) {
            return Ok(doc.node(at.id));
        }
        let (tree, ids) = at.layout.spliced(&mark(), &yields, &[at.id])?;
        Ok(tree.doc.node(ids.first().copied().unwrap_or_default()))
    }
}
