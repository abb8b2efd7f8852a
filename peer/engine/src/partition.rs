//! Spreads records or whole documents over peers by key, as a new collection.

use std::sync::Arc;

use axml_documents::{Change, Entry, Expect, Pattern, Space};
use axml_plan::{BUCKETS, bucket};
use axml_tree::{Builder, Document, ELEMENTS, Fixup, Kind, Name, Node, Sink};
use axml_xdm::{Error, Item, Result, Sequence};
use axml_xquery::{Control, Inputs};
use futures::{StreamExt, TryStreamExt, stream};

use crate::errors::from_documents;
use crate::host::Evaluation;
use crate::request::Flags;
use crate::scope::Scope;
use crate::{Engine, Request};

/// So many documents are on their way to their peers at a time.
const MOVES: usize = 8;

/// A document of the new collection: its name within it, and the index of its peer.
type Part = (String, Document, usize);

/// Makes the parts from items, each with the index of its peer, for so many peers.
type Shape = fn(Vec<(Item, usize)>, usize) -> Result<Vec<Part>>;

fn invalid(message: String) -> Error {
    Error::axml("invalid", message)
}

impl Engine {
    /// Copies the elements or documents that a query gives into the new documents `{name}/part-1`, ...,
    /// one on each of `peers`, or else on each member. `key` is evaluated with each record as context.
    pub fn partition(
        &self,
        records: &Request,
        key: &str,
        name: &str,
        peers: &[String],
        control: Control,
    ) -> Result<Vec<Arc<Entry>>> {
        self.spread(records, key, (name, peers), one_a_peer, control)
    }

    /// [`Self::partition`] for stored documents, which stay whole and keep their names under `{name}/`.
    pub fn partition_documents(
        &self,
        documents: &Request,
        key: &str,
        name: &str,
        peers: &[String],
        control: Control,
    ) -> Result<Vec<Arc<Entry>>> {
        self.spread(documents, key, (name, peers), each_whole, control)
    }

    fn spread(
        &self,
        request: &Request,
        key: &str,
        (name, peers): (&str, &[String]),
        shape: Shape,
        control: Control,
    ) -> Result<Vec<Arc<Entry>>> {
        let (scope, _finish) = Scope::begin(self, Flags { raw: true, ..request.flags() }, control);
        let peers = chosen(scope.member_names(), peers)?;
        axml_documents::check_name(name).map_err(from_documents)?;
        if let Some(taken) = scope.collection(&Pattern::parse(&format!("{name}/*@*"), ""))?.first() {
            return Err(invalid(format!("the collection {name}/* already holds {taken}")));
        }
        let parts = shape(assign(&scope, request, key, peers.len())?, peers.len())?;
        let places: Vec<_> = parts.iter().map(|(_, _, peer)| &peers[*peer]).collect();
        let put =
            |(part, tree, _): Part| Change::put(&format!("{name}/{part}"), tree).expecting(Expect::Absent);
        // One commit makes the collection whole, and no move can make it less so.
        let entries =
            self.documents().commit(parts.into_iter().map(put).collect()).map_err(from_documents)?;
        let deliver = async |(entry, peer): (Arc<Entry>, &String)| {
            if *peer == **scope.me() {
                return Ok(entry);
            }
            let name = &entry.name.name;
            let hint = format!(
                "the collection is whole, with the other parts here; `axml move {name} --to {peer}` goes on"
            );
            let moved = self.documents().move_to(Space::Document, name, peer, None).await;
            moved.map_err(|error| from_documents(error).with_hint(hint))
        };
        let moves = stream::iter(entries.into_iter().zip(places)).map(deliver).buffered(MOVES);
        self.network().runtime().block_on(moves.try_collect())
    }
}

/// The query's items, each with the index of its key's peer.
fn assign(scope: &Scope, request: &Request, key: &str, peers: usize) -> Result<Vec<(Item, usize)>> {
    let in_key = |error: Error| error.without_span().within("the key");
    let key = scope.prepare(request.text_of(key)?).map_err(in_key)?;
    let prepared = scope.prepare(request.text()?)?;
    let variables = request.variables_for(&[&prepared.module, &key.module])?;
    let mut evaluation = Evaluation::new(scope, prepared, &variables);
    evaluation.context = scope.context(request)?;
    // The key may look around its record, and the calls in a record must keep their meaning.
    (evaluation.navigated, evaluation.copies) = (true, true);
    let mut items = Sequence::empty();
    Arc::new(evaluation).run(&mut items)?;
    let peer_of = |item: &Item| {
        let (context, control) = (Some(element(item)?.into()), scope.control().clone());
        let value = key.query()?.evaluate(Inputs {
            context,
            variables: variables.clone(),
            control,
            ..Inputs::default()
        });
        let value = value.and_then(|value| value.atomize_optional()).map_err(in_key)?;
        Ok(bucket(&value.map(|value| value.to_str()).unwrap_or_default()) % peers)
    };
    let assigned = |(item, number): (Item, u64)| {
        peer_of(&item)
            .map(|peer| (item, peer))
            .map_err(|error: Error| error.within(format_args!("record {number}")))
    };
    items.into_iter().zip(1..).map(assigned).collect()
}

fn one_a_peer(records: Vec<(Item, usize)>, peers: usize) -> Result<Vec<Part>> {
    let mut parts: Vec<_> = (0..peers).map(|_| Fixup::new(Builder::document())).collect();
    parts.iter_mut().for_each(|part| part.start_element(&Name::local_only("part")));
    for (item, peer) in records {
        element(&item).map(|record| parts[peer].copy(&record.doc, record.id))?;
    }
    let finish = |(peer, mut part): (usize, Fixup<Builder>)| {
        part.end_element();
        let tree = part.into_inner().finish().map_err(|error| invalid(error.to_string()))?;
        Ok((format!("part-{}", peer + 1), tree, peer))
    };
    parts.into_iter().enumerate().map(finish).collect()
}

/// The folders that all the names start with are left out.
fn each_whole(documents: Vec<(Item, usize)>, _: usize) -> Result<Vec<Part>> {
    let part = |((item, peer), number): ((Item, usize), u64)| {
        let document = item.as_node().filter(|node| node.kind() == Kind::Document).map(|node| &node.doc);
        match document
            .and_then(|document| Some((document.identity()?.name.to_string(), document.clone(), peer)))
        {
            Some(part) => Ok(part),
            None => Err(Error::new(
                "XPTY0004",
                format!("record {number} is no stored document, but {}", item.type_name()),
            )
            .with_hint("give the documents themselves, as in collection(\"inbox/*\")")),
        }
    };
    let mut parts = documents.into_iter().zip(1..).map(part).collect::<Result<Vec<Part>>>()?;
    let first = parts.first().map(|(name, ..)| name.clone()).unwrap_or_default();
    let mut folders = first.rmatch_indices('/').map(|(at, _)| at + 1);
    let shared = folders.find(|length| parts.iter().all(|(name, ..)| name.starts_with(&first[..*length])));
    parts.iter_mut().for_each(|(name, ..)| name.replace_range(..shared.unwrap_or(0), ""));
    let mut names = std::collections::HashSet::new();
    if let Some((twice, ..)) = parts.iter().find(|(name, ..)| !names.insert(name.clone())) {
        return Err(invalid(format!("two of the documents would both be named {twice}")));
    }
    Ok(parts)
}

/// Those of the members that are named, or else all. They stay in order, so that collections over the
/// same peers are partitioned alike.
fn chosen(mut peers: Vec<String>, named: &[String]) -> Result<Vec<String>> {
    if let Some(stranger) = named.iter().find(|peer| !peers.contains(peer)) {
        return Err(
            invalid(format!("no member is named {stranger}")).with_hint("`axml members` lists the peers")
        );
    }
    peers.retain(|peer| named.is_empty() || named.contains(peer));
    if peers.len() > BUCKETS {
        return Err(invalid(format!("a collection is spread over at most {BUCKETS} peers"))
            .with_hint("name some with --to"));
    }
    Ok(peers)
}

/// An element, or the root element of a document.
fn element(item: &Item) -> Result<Node> {
    let record = item.as_node().and_then(|node| match node.kind() {
        Kind::Element => Some(node.clone()),
        Kind::Document => match node.doc.children(node.id, &ELEMENTS).collect::<Vec<_>>()[..] {
            [root] => Some(node.at(root)),
            _ => None,
        },
        _ => None,
    });
    record.ok_or_else(|| {
        Error::new(
            "XPTY0004",
            format!("a record is an element or a document with one, not {}", item.type_name()),
        )
    })
}

#[test]
fn a_collection_is_spread_over_at_most_sixty_peers() {
    let members = Vec::from_iter((0..61).map(|number| format!("p{number}")));
    assert_eq!(chosen(members.clone(), &members[1..]).unwrap(), members[1..]);
    let error = chosen(members, &[]).unwrap_err();
    assert!(error.code_text() == "axml:invalid" && error.message().contains("at most 60 peers"));
}
