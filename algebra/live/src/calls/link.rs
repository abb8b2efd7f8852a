//! Links a query to the documents that it reads, to the calls in those, and so on, as one flow.

use std::sync::Arc;

use axml_syntax::{Module, Options};
use axml_tree::{Document, Name, NodeId};
use axml_xdm::{Result, Sequence, Str};
use axml_xquery::{Inputs, check};
use foldhash::HashMap;
use indexmap::IndexSet;

use super::trace::home;
use super::{Asked, Outline, Target};
use crate::analysis::{self, Analysed, Source};
use crate::flow::{Family, Inlet, Unit};
use crate::index::Records;
use crate::program::Text;
use crate::{Feed, Flow, Listing, Origin, Shape, carry, refusal};

/// A watch that needs more calls than this, or more feeds, is evaluated again instead.
const MAX_PARTS: usize = 1024;

/// A stored service.
pub struct Script {
    /// Its full name.
    pub name: Str,
    /// The query.
    pub text: Str,
    /// The peer that bare names in it mean.
    pub author: Str,
}

/// A place with calls is one document, and comes with its outline.
pub type Places<P> = Vec<(P, Option<Arc<Outline>>)>;

/// What names mean. `author` is the peer that stored the text in which a name stands, if any did.
pub trait Catalog {
    /// Documents over which a feed can run.
    type Place: Clone;

    /// Where the documents of an origin are.
    fn places(&mut self, origin: &Origin, author: Option<&str>) -> Result<Places<Self::Place>>;

    /// The service with this name.
    fn service(&mut self, name: &str, author: Option<&str>) -> Result<Script>;
}

/// A feed, and where it runs.
pub struct Placed<P> {
    /// The number of its rows. A feed that runs in several places has the same number in each.
    pub number: usize,
    /// Its documents.
    pub place: P,
    /// What is run on them.
    pub feed: Feed,
}

/// How a query is maintained.
pub struct Maintained<P> {
    /// What its sources run.
    pub feeds: Vec<Placed<P>>,
    /// The channels that it receives, each with the number of its rows, which are [`Shape::Carried`].
    pub channels: Vec<(usize, Str)>,
    /// What combines the rows.
    pub flow: Flow,
}

/// What a call asks, with a service under its full name, and the author of the query.
type Key = (Asked, Str);

struct Linker<'a, C: Catalog> {
    catalog: &'a mut C,
    /// Unit 0 is the query, and each of these is the unit after its place.
    calls: IndexSet<Key>,
    services: HashMap<Str, Str>,
    feeds: Vec<Placed<C::Place>>,
    channels: Vec<(usize, Str)>,
    numbers: usize,
    families: Vec<Family>,
    /// By document and place in its outline.
    known: HashMap<(Str, usize), usize>,
}

/// The error says what stands in the way. `variables` are the values of the external variables.
pub fn maintain<C: Catalog>(
    module: &Module,
    variables: &[(Name, Sequence)],
    shape: Shape,
    inputs: &Inputs,
    catalog: &mut C,
) -> Result<Maintained<C::Place>> {
    let (calls, services, feeds, channels, numbers, families, known) = Default::default();
    let mut linker = Linker { catalog, calls, services, feeds, channels, numbers, families, known };
    let mut units = vec![linker.unit(analysis::analyse(module, variables, shape, inputs)?, None)?];
    while let Some((asked, author)) = linker.calls.get_index(units.len() - 1).cloned() {
        if units.len().max(linker.feeds.len()) > MAX_PARTS {
            return Err(refusal("it follows too many calls"));
        }
        let service =
            if let Target::Service(name) = &asked.target { linker.services.get(name) } else { None };
        let (module, variables) = callee(&asked, service.map(Str::as_str))?;
        units.push(
            linker.unit(analysis::analyse(&module, &variables, Shape::Carried, inputs)?, Some(&author))?,
        );
    }
    let Linker { mut feeds, channels, families, .. } = linker;
    let flow = Flow::new(units, families)?;
    feeds.iter_mut().for_each(|placed| placed.feed.is_traced |= flow.traces(placed.number));
    Ok(Maintained { feeds, channels, flow })
}

/// How the results of one call in `doc` are kept in order: the document that it reads, the author of
/// that name, and what is run on it.
pub fn listing(
    (doc, call): (&Document, NodeId),
    author: &str,
    inputs: &Inputs,
    catalog: &mut impl Catalog,
) -> Result<(Origin, Str, Listing)> {
    let asked = Outline::asked(doc, call)?;
    let script = match &asked.target {
        Target::Service(name) => Some(catalog.service(name, Some(author))?),
        Target::Query(_) => None,
    };
    let (module, variables) = callee(&asked, script.as_ref().map(|script| script.text.as_str()))?;
    let (origin, listing) = analysis::listing(&module, &variables, inputs)?;
    Ok((origin, script.map_or(author.into(), |script| script.author), listing))
}

/// The query of a call, and its variables. `service` is the text of the service, if it calls one.
fn callee(asked: &Asked, service: Option<&str>) -> Result<(Module, Vec<(Name, Sequence)>)> {
    let value =
        |(name, cells): &(Str, Vec<_>)| Ok((Name::local_only(name), carry::items_apart(cells.iter())?));
    let variables = asked.arguments.iter().map(value).collect::<Result<Vec<_>>>()?;
    // Checked alone, an import fails. Libraries are not followed.
    let module = match &asked.target {
        Target::Service(_) => check(service.unwrap_or_default(), &Options::default())?,
        Target::Query((text, namespaces)) => {
            let variables = variables.iter().map(|(name, _)| name.clone()).collect();
            check(text, &Options { namespaces: namespaces.clone(), variables, ..Options::default() })?
        }
    };
    let parameters = || module.globals.iter().filter(|global| global.external);
    let is_given = |name: &Name| variables.iter().any(|(given, _)| given == name);
    let is_declared = |name: &Name| service.is_none() || parameters().any(|global| global.name == *name);
    if !module.options.is_empty() || module.settings.statics.base_uri.is_some() {
        return Err(refusal("a call is to a query that declares an option or a base URI"));
    } else if !variables.iter().all(|(name, _)| is_declared(name))
        || parameters().any(|global| global.value.is_none() && !is_given(&global.name))
    {
        return Err(refusal("a call lacks a parameter, or has one too many"));
    }
    Ok((module, variables))
}

impl<C: Catalog> Linker<'_, C> {
    fn number(&mut self) -> usize {
        self.numbers += 1;
        self.numbers - 1
    }

    fn unit(&mut self, Analysed { sources, root, kind }: Analysed, author: Option<&str>) -> Result<Unit> {
        let inlets = sources.into_iter().map(|source| self.inlet(source, author)).collect::<Result<_>>()?;
        Ok(Unit { root, inlets, kind })
    }

    fn inlet(&mut self, source: Source, author: Option<&str>) -> Result<Inlet> {
        let mut inlet = Inlet::new(self.number());
        match source {
            Source::Channel(name) => self.channels.push((inlet.number, name)),
            Source::Call(asked) => inlet.call = Some(self.call(asked, author)?),
            Source::Stored(origin, feed) => {
                for (place, outline) in self.catalog.places(&origin, author)? {
                    if let Some(outline) = outline {
                        inlet.families.extend(self.reached(&feed.records, &outline, &place)?);
                    }
                    self.feeds.push(Placed { number: inlet.number, place, feed: Feed::clone(&feed) });
                }
                inlet.query =
                    (!inlet.families.is_empty()).then(|| feed.from_documents.compile()).transpose()?;
            }
        }
        Ok(inlet)
    }

    /// The unit that gives a call's results.
    fn call(&mut self, mut asked: Asked, author: Option<&str>) -> Result<usize> {
        let mut home = author.unwrap_or_default().into();
        if let Target::Service(name) = &mut asked.target {
            let script = self.catalog.service(name, author)?;
            (*name, home) = (script.name.clone(), script.author);
            self.services.insert(script.name, script.text);
        }
        asked.arguments.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(self.calls.insert_full((asked, home)).0 + 1)
    }

    /// The families of a document in whose results there may be records.
    fn reached(&mut self, records: &Records, outline: &Outline, place: &C::Place) -> Result<Vec<usize>> {
        let mut reached = Vec::new();
        for (at, parent) in outline.parents.iter().enumerate() {
            let Some(leads_on) = records.below(parent.above.iter().map(|(name, _)| name)) else {
                return Err(refusal(&format!("{} holds a call inside a record", outline.uri)));
            };
            if leads_on && !parent.calls.is_empty() {
                reached.push(self.family(outline, at, place)?);
            }
        }
        Ok(reached)
    }

    fn family(&mut self, outline: &Outline, at: usize, place: &C::Place) -> Result<usize> {
        if let Some(known) = self.known.get(&(outline.uri.clone(), at)) {
            return Ok(*known);
        }
        let parent = &outline.parents[at];
        let mut family = Family::new(parent.above.clone(), home(&outline.uri, Some(at)));
        for (asked, is_distinct) in &parent.calls {
            family.add(self.call(asked.clone(), Some(&outline.author))?, *is_distinct);
        }
        if parent.calls.iter().any(|(_, is_distinct)| *is_distinct) {
            let (number, records) =
                (self.number(), Records::children_of(parent.above.iter().map(|(name, _)| name)));
            let feed = Feed {
                records,
                from_records: Text::identity(),
                from_documents: Text::identity(),
                is_traced: true,
            };
            self.feeds.push(Placed { number, place: place.clone(), feed });
            family.siblings = Some(number);
        }
        self.known.insert((outline.uri.clone(), at), self.families.len());
        self.families.push(family);
        Ok(self.families.len() - 1)
    }
}
