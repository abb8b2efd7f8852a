//! Carries a cast out: passes the tree in document order, and makes the calls that the games choose.

use axml_active::{is_call, is_param, named_author};
use axml_tree::{ANY, Builder, Document, ELEMENTS, Fixup, Kind, Name, NodeId, Sink};
use axml_xdm::{Error, Item, Result, Sequence, recurse};

use crate::decide::{Caster, Findings};
use crate::decision::word;
use crate::game::{Move, Play, Verdict};
use crate::nodes::{has_content, path, stands_for_call, symbol};
use crate::services::Written;

/// One cast under way.
struct Run<'a> {
    out: Fixup<Builder>,
    /// The peer that bare names in the result mean.
    author: &'a str,
    /// For a cast that is not safe, how many more calls it may make.
    budget: Option<usize>,
    made: usize,
    /// How many calls that stay are being written.
    open_calls: usize,
}

fn failed(message: String) -> Error {
    Error::axml("cast", message)
}

impl Caster<'_> {
    /// The document with just those calls made that its type needs. Without a
    /// `budget` of calls, a cast that is not safe is refused before any call.
    pub fn cast(&mut self, tree: &Written, depth: usize, budget: Option<usize>) -> Result<Document> {
        let decision = self.decide(tree, depth)?;
        match (decision.verdict, budget) {
            (Verdict::Impossible, _) => {
                return Err(Error::axml("unsafe-cast", format!("the cast is impossible:\n{decision}")));
            }
            (Verdict::Possible, None) => {
                let error =
                    Error::axml("unsafe-cast", format!("the cast is possible, but not safe:\n{decision}"));
                return Err(error.with_hint("`--try` makes the calls all the same"));
            }
            _ => {}
        }
        let mut run = Run {
            out: Fixup::new(Builder::document()),
            author: &tree.author,
            budget,
            made: 0,
            open_calls: 0,
        };
        for child in tree.doc.children(tree.doc.root(), &ANY) {
            self.write(tree, child, depth, &mut run)?;
        }
        let result = run.out.into_inner().finish().map_err(|error| failed(error.to_string()))?;
        // IDs hold across the whole document, so no single answer shows a clash.
        let checked = self.decide(&Written { doc: result.clone(), author: tree.author.clone() }, 0)?;
        if checked.verdict != Verdict::Safe {
            return Err(failed(format!("the answers together do not have the type:\n{checked}")));
        }
        Ok(result)
    }

    /// Writes a node that stays.
    fn write(&mut self, tree: &Written, id: NodeId, depth: usize, run: &mut Run) -> Result<()> {
        let doc = &tree.doc;
        if doc.kind(id) != Kind::Element {
            run.out.copy(doc, id);
            return Ok(());
        }
        run.open(tree, id)?;
        if stands_for_call(doc, id) {
            run.open_calls += 1;
            for child in doc.children(id, &ANY) {
                match has_content(doc, child) {
                    true => recurse(|| self.write(tree, child, depth, run))?,
                    false => run.copy(tree, child)?,
                }
            }
            run.open_calls -= 1;
        } else {
            let (board, _, mut play) = self.begin(tree, id, depth)?;
            recurse(|| self.pass(tree, id, depth, (board, &mut play), run))?;
        }
        run.out.end_element();
        Ok(())
    }

    /// Passes the children of an element or of an answer.
    fn pass(
        &mut self,
        tree: &Written,
        parent: NodeId,
        depth: usize,
        (board, play): (usize, &mut Play),
        run: &mut Run,
    ) -> Result<()> {
        let doc = &tree.doc;
        for child in doc.children(parent, &ANY) {
            if symbol(doc, child).is_some() {
                let game = &self.boards[board].game;
                if play.next_move(game) == Some(Move::Call) {
                    let answer = self.make(tree, child, depth, (board, play), run)?;
                    recurse(|| self.pass(&answer, answer.doc.root(), depth - 1, (board, play), run))?;
                    continue;
                }
                play.keep(game);
            }
            self.write(tree, child, depth, run)?;
        }
        Ok(())
    }

    /// Makes a call, and puts its answer into play.
    fn make(
        &mut self,
        tree: &Written,
        call: NodeId,
        depth: usize,
        (board, play): (usize, &mut Play),
        run: &mut Run,
    ) -> Result<Written> {
        let blame = |cause: String| {
            let service = tree.doc.attribute(call, "", "service");
            let callee = service.map_or_else(|| "the call".into(), |name| format!("service {name}"));
            failed(format!("{callee} at {} {cause}", path(&tree.doc, call)))
        };
        if run.budget == Some(run.made) {
            return Err(blame(format!("would pass the budget of {} calls", run.made)));
        }
        run.made += 1;
        let (items, author) = self.services.make(tree, call)?;
        let answer = Written { doc: forest(&items).map_err(blame)?, author };
        let (doc, least) =
            (&answer.doc, if run.budget.is_some() { Verdict::Possible } else { Verdict::Safe });
        let row = self.row(board, &answer, doc.root(), depth - 1)?;
        let game = &mut self.boards[board].game;
        play.answer(game, &row.children())?;
        if play.verdict(game) < least {
            return Err(blame(format!("returned {}, which defeats the cast", word(&row.symbols))));
        }
        for element in doc.children(doc.root(), &ELEMENTS).filter(|&id| !stands_for_call(doc, id)) {
            let mut findings = Findings::new(run.open_calls > 0);
            if self.element(&answer, element, depth - 1, &mut findings)? < least {
                let cause: String =
                    findings.obstacles.iter().take(1).map(|first| format!(": {first}")).collect();
                return Err(blame(format!("returned an element that is not valid{cause}")));
            }
        }
        Ok(answer)
    }
}

impl Run<'_> {
    /// Writes a node in which no call is made.
    fn copy(&mut self, tree: &Written, id: NodeId) -> Result<()> {
        if tree.author == self.author || tree.doc.kind(id) != Kind::Element {
            self.out.copy(&tree.doc, id);
            return Ok(());
        }
        self.open(tree, id)?;
        tree.doc.children(id, &ANY).try_for_each(|child| recurse(|| self.copy(tree, child)))?;
        self.out.end_element();
        Ok(())
    }

    /// Writes a start tag. A call that another peer wrote gets that peer's name, to keep its meaning.
    fn open(&mut self, tree: &Written, id: NodeId) -> Result<()> {
        let doc = &tree.doc;
        self.out.start_element(&doc.name_ref(id).to_name());
        doc.declared_namespaces(id).for_each(|(prefix, uri)| self.out.namespace(prefix, uri));
        let is_foreign = is_call(doc, id) && tree.author != self.author && named_author(doc, id).is_none();
        for attribute in doc.attributes(id, &ANY) {
            let (name, value): (Name, _) = (doc.name_ref(attribute).to_name(), doc.value(attribute));
            match if is_foreign && name.uri().is_empty() { name.local() } else { "" } {
                "service" if !value.contains('@') => {
                    self.out.attribute(&name, &format!("{value}@{}", tree.author))
                }
                "query" | "url" => {
                    let author = &tree.author;
                    return Err(failed(format!(
                        "{author} returned a call with a {name}, which only {author} can vouch for"
                    )));
                }
                _ => self.out.attribute(&name, value),
            }
        }
        let selects = |child| is_param(doc, child) && !has_content(doc, child);
        if is_foreign && (doc.attribute(id, "", "when").is_some() || doc.children(id, &ELEMENTS).any(selects))
        {
            self.out.attribute(&Name::local_only("author"), &tree.author);
        }
        Ok(())
    }
}

/// The items as the children of a document, as an element constructor would copy them.
fn forest(items: &Sequence) -> std::result::Result<Document, String> {
    let mut out = Builder::document();
    append(items, &mut false, &mut out)?;
    out.finish().map_err(|error| error.to_string())
}

fn append(items: &Sequence, after_atom: &mut bool, out: &mut Builder) -> std::result::Result<(), String> {
    for item in items.iter() {
        match &*item {
            Item::Node(node) if !matches!(node.kind(), Kind::Attribute | Kind::Namespace) => {
                out.copy(&node.doc, node.id)
            }
            Item::Atomic(value) => out.text(&format!("{}{value}", if *after_atom { " " } else { "" })),
            Item::Array(array) => {
                array.iter().try_for_each(|member| recurse(|| append(member, after_atom, out)))?;
                continue;
            }
            other => return Err(format!("returned {}, which is no content", other.type_name())),
        }
        *after_atom = matches!(*item, Item::Atomic(_));
    }
    Ok(())
}
