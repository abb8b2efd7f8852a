//! Decides a whole tree: one game for each element and each parameter, with no call made.

use std::rc::Rc;

use axml_active::{ContentModel, is_call, is_distinct, is_param};
use axml_tree::{ANY, Document, ELEMENTS, NodeId};
use axml_xdm::{Error, Result, quoted, recurse};
use foldhash::{HashMap, HashSet};

use crate::attributes::{Attributes, Ids};
use crate::decision::{Decision, Obstacle, SHOWN, word};
use crate::dtd::Dtd;
use crate::game::{Answers, Child, Defeat, Game, Play, Verdict};
use crate::nodes::{has_content, path, stands_for_call, symbol};
use crate::services::{NoServices, Services, Written};

/// The depth of the calls in a document, unless another is asked for.
pub const DEFAULT_DEPTH: usize = 3;
const MAX_DEPTH: usize = 100;

/// Checks a document as it stands. It is valid if the verdict is [`Verdict::Safe`].
pub fn validate(doc: &Document, dtd: &Dtd) -> Result<Decision> {
    Caster::new(dtd, &mut NoServices).decide(&Written { doc: doc.clone(), author: Default::default() }, 0)
}

/// The game for one content model, and the result types that it has been told of.
pub(crate) struct Board {
    pub game: Game,
    declared: HashMap<Rc<str>, Answers>,
    bound: HashSet<String>,
}

/// Casts documents to one type.
pub struct Caster<'a> {
    dtd: &'a Dtd,
    pub(crate) services: &'a mut dyn Services,
    pub(crate) boards: Vec<Board>,
    /// By element name. What the DTD leaves free has the board of `""`.
    numbers: HashMap<String, usize>,
    /// Result types, by all that decides them.
    returns: HashMap<Rc<str>, Option<Rc<ContentModel>>>,
    /// The verdict on each call's parameters, by tree and node.
    parameters: HashMap<(u64, NodeId), Verdict>,
}

/// What a walk has found. The parameters of a call have findings of their own, as the call may go.
#[derive(Default)]
pub(crate) struct Findings {
    pub obstacles: Vec<Obstacle>,
    ids: Ids,
    /// Inside a parameter, an element need not be declared.
    lax: bool,
}

impl Findings {
    pub fn new(lax: bool) -> Self {
        Self { lax, ..Self::default() }
    }

    fn has_room(&self, verdict: Verdict) -> bool {
        self.obstacles.iter().filter(|known| known.verdict == verdict).count() < SHOWN
    }

    fn add(
        &mut self,
        doc: &Document,
        id: NodeId,
        verdict: Verdict,
        cause: String,
        defeat: Vec<Defeat>,
    ) -> Verdict {
        if !self.lax && self.has_room(verdict) {
            self.obstacles.push(Obstacle { path: path(doc, id), verdict, cause, defeat });
        }
        verdict
    }
}

/// The children of a node that count, as one game sees them.
pub(crate) struct Row {
    pub symbols: Vec<String>,
    traits: Vec<(Option<Answers>, Verdict)>,
}

impl Row {
    pub fn children(&self) -> Vec<Child<'_>> {
        let both = self.symbols.iter().zip(&self.traits);
        both.map(|(symbol, &(answers, if_kept))| Child { symbol, answers, if_kept }).collect()
    }
}

fn calls_in(model: &ContentModel, found: &mut Vec<String>) {
    match model {
        ContentModel::Symbol(symbol) if symbol.starts_with("call:") => found.push(symbol.clone()),
        ContentModel::Sequence(members) | ContentModel::Choice(members) => {
            members.iter().for_each(|member| calls_in(member, found))
        }
        ContentModel::Repeat(member) => calls_in(member, found),
        _ => {}
    }
}

impl<'a> Caster<'a> {
    pub fn new(dtd: &'a Dtd, services: &'a mut dyn Services) -> Self {
        let (boards, numbers, returns, parameters) = Default::default();
        Self { dtd, services, boards, numbers, returns, parameters }
    }

    /// Decides, with no call made, whether a document whose calls have this depth can get the type.
    pub fn decide(&mut self, tree: &Written, depth: usize) -> Result<Decision> {
        if depth > MAX_DEPTH {
            return Err(Error::axml("limit", format!("the depth of a cast is at most {MAX_DEPTH}")));
        }
        let (doc, mut findings, mut verdict) = (&tree.doc, Findings::default(), Verdict::Safe);
        self.parameters.clear();
        for root in doc.children(doc.root(), &ELEMENTS) {
            let name = symbol(doc, root).unwrap_or_default();
            let misfit = match &self.dtd.root {
                Some(wanted) if *wanted != name => Some(format!("the root must be {wanted}")),
                _ => stands_for_call(doc, root).then(|| "the root may not be a call".into()),
            };
            verdict = match misfit {
                Some(cause) => findings.add(doc, root, Verdict::Impossible, cause, Vec::new()),
                None => self.element(tree, root, depth, &mut findings)?,
            };
        }
        let may_come = depth > 0 && axml_active::has_calls(doc);
        for (element, id) in std::mem::take(&mut findings.ids).dangling() {
            let outlook = if may_come { Verdict::Possible } else { Verdict::Impossible };
            let cause = format!("no element has the ID {}", quoted(id));
            verdict = verdict.min(findings.add(doc, *element, outlook, cause, Vec::new()));
        }
        Ok(Decision { verdict, obstacles: findings.obstacles })
    }

    pub(crate) fn element(
        &mut self,
        tree: &Written,
        id: NodeId,
        depth: usize,
        findings: &mut Findings,
    ) -> Result<Verdict> {
        let (doc, dtd) = (&tree.doc, self.dtd);
        let name = symbol(doc, id).unwrap_or_default();
        let fault = match dtd.elements.get(&name) {
            None => (!findings.lax).then(|| format!("the element {name} is not declared")),
            Some(_) if is_param(doc, id) => None,
            Some(_) => match dtd.attributes.get(&name) {
                Some(declared) => declared.check(doc, id, &mut findings.ids).err(),
                None => Attributes::default().check(doc, id, &mut findings.ids).err(),
            },
        };
        let mut verdict = fault
            .map_or(Verdict::Safe, |cause| findings.add(doc, id, Verdict::Impossible, cause, Vec::new()));
        let (board, row, play) = self.begin(tree, id, depth)?;
        let game = &mut self.boards[board].game;
        let outlook = play.verdict(game);
        if outlook != Verdict::Safe && !findings.lax && findings.has_room(outlook) {
            let model = dtd.elements.get(&name).map_or("ANY", |element| &element.text);
            let cause = misfit(&row, play.viable_prefix(game), outlook, depth, model);
            findings.add(doc, id, outlook, cause, play.defeat(game)?);
        }
        verdict = verdict.min(outlook);
        for child in doc.children(id, &ELEMENTS).filter(|&child| !stands_for_call(doc, child)) {
            verdict = verdict.min(recurse(|| self.element(tree, child, depth, findings))?);
        }
        Ok(verdict)
    }

    /// Sets up the game on an element's children.
    pub(crate) fn begin(&mut self, tree: &Written, id: NodeId, depth: usize) -> Result<(usize, Row, Play)> {
        let name = symbol(&tree.doc, id).unwrap_or_default();
        let declared = self.dtd.elements.get(&name);
        let key = if declared.is_some() { &name[..] } else { "" };
        if !self.numbers.contains_key(key) {
            let game = Game::new(declared.map_or(&ContentModel::Any, |element| &element.model))?;
            self.numbers.insert(key.into(), self.boards.len());
            self.boards.push(Board { game, declared: HashMap::default(), bound: HashSet::default() });
        }
        let board = self.numbers[key];
        let row = self.row(board, tree, id, depth)?;
        let play = self.boards[board].game.play(&row.children(), depth)?;
        Ok((board, row, play))
    }

    pub(crate) fn row(&mut self, board: usize, tree: &Written, parent: NodeId, depth: usize) -> Result<Row> {
        let (doc, mut row) = (&tree.doc, Row { symbols: Vec::new(), traits: Vec::new() });
        for child in doc.children(parent, &ANY) {
            let Some(symbol) = symbol(doc, child) else { continue };
            // What a `distinct` call yields hangs on its siblings, so no declaration describes it.
            let can_be_made = depth > 0 && is_call(doc, child) && !is_distinct(doc, child);
            let answers = if can_be_made { self.answers(board, tree, child)? } else { None };
            let if_kept = match stands_for_call(doc, child) {
                true => self.parameters(tree, child, depth)?,
                false => Verdict::Safe,
            };
            row.traits.push((answers, if_kept));
            row.symbols.push(symbol);
        }
        Ok(row)
    }

    fn parameters(&mut self, tree: &Written, call: NodeId, depth: usize) -> Result<Verdict> {
        let (doc, key) = (&tree.doc, (tree.doc.stamp(), call));
        if let Some(known) = self.parameters.get(&key) {
            return Ok(*known);
        }
        let mut verdict = Verdict::Safe;
        for param in doc.children(call, &ELEMENTS).filter(|&child| has_content(doc, child)) {
            let findings = &mut Findings::new(true);
            verdict = verdict.min(recurse(|| self.element(tree, param, depth, findings))?);
            self.parameters.insert(key, verdict);
        }
        Ok(verdict)
    }

    /// What one call element may return.
    fn answers(&mut self, board: usize, tree: &Written, call: NodeId) -> Result<Option<Answers>> {
        let doc = &tree.doc;
        let get = |name| doc.attribute(call, "", name);
        let stores = get("every").is_some() || get("mode").is_some_and(|mode| mode != "lazy");
        let stored: Option<Vec<_>> = stores.then(|| {
            doc.children(call, &ANY)
                .filter(|&id| !is_param(doc, id))
                .filter_map(|id| symbol(doc, id))
                .collect()
        });
        let guarded = get("when").is_some();
        let author = axml_active::named_author(doc, call).unwrap_or(&tree.author);
        let key = format!("{:?}", (get("service"), author, get("returns"), guarded, &stored));
        self.declare(board, &key, |services| {
            let declared = match (stored, get("returns"), get("service")) {
                (Some(symbols), ..) => {
                    return Ok(Some(ContentModel::Sequence(
                        symbols.into_iter().map(ContentModel::Symbol).collect(),
                    )));
                }
                (_, Some(text), _) => Some(ContentModel::parse(text)?),
                (_, _, Some(service)) => services.returns(service, author)?,
                _ => Some(ContentModel::Any),
            };
            let or_nothing = |model| ContentModel::Choice(vec![ContentModel::Sequence(Vec::new()), model]);
            Ok(declared.map(|model| if guarded { or_nothing(model) } else { model }))
        })
    }

    /// Tells a board of a result type, and of those of the calls that it names.
    fn declare(
        &mut self,
        board: usize,
        key: &str,
        find: impl FnOnce(&mut dyn Services) -> Result<Option<ContentModel>>,
    ) -> Result<Option<Answers>> {
        if let Some(known) = self.boards[board].declared.get(key) {
            return Ok(Some(*known));
        }
        if !self.returns.contains_key(key) {
            self.returns.insert(key.into(), find(self.services)?.map(Rc::new));
        }
        let Some(model) = self.returns[key].clone() else { return Ok(None) };
        let answers = self.boards[board].game.declare(&model);
        self.boards[board].declared.insert(key.into(), answers);
        let mut calls = Vec::new();
        calls_in(&model, &mut calls);
        calls.into_iter().try_for_each(|call| recurse(|| self.bind(board, &call)))?;
        Ok(Some(answers))
    }

    fn bind(&mut self, board: usize, call: &str) -> Result<()> {
        if self.boards[board].bound.insert(call.into())
            && let Some(answers) =
                self.declare(board, call, |services| services.returns_anywhere(&call["call:".len()..]))?
        {
            self.boards[board].game.bind(call, answers);
        }
        Ok(())
    }
}

/// Says why a row is not safe. The first `fitting` children could be kept.
fn misfit(row: &Row, fitting: usize, outlook: Verdict, depth: usize, model: &str) -> String {
    let children = word(&row.symbols);
    let mut calls = row.symbols.iter().zip(&row.traits);
    let remark = calls.find_map(|(symbol, traits)| match traits {
        (_, Verdict::Impossible | Verdict::Possible) => {
            Some(format!("; the parameters of {symbol} may not get their types"))
        }
        (None, _) if depth > 0 && symbol.starts_with("call:") => {
            Some(format!("; {symbol} cannot be made: it is inert or distinct, or its service is absent"))
        }
        _ => None,
    });
    let cause = match row.symbols.get(fitting) {
        _ if outlook == Verdict::Possible => format!("{children} may or may not become {model}"),
        _ if row.traits.iter().any(|(answers, _)| answers.is_some()) => {
            format!("no calls and no answers make {children} into {model}")
        }
        Some(symbol) => format!("child {} is {symbol}, which {model} does not allow there", fitting + 1),
        None if remark.is_some() => format!("{children} is not {model}"),
        None => format!("{children} ends too soon for {model}"),
    };
    cause + &remark.unwrap_or_default()
}
