//! Spreads records over peers by key, as a collection with one document a peer.

use std::sync::Arc;

use axml_documents::{Change, Entry, Expect, Pattern, Space};
use axml_plan::{BUCKETS, bucket};
use axml_tree::{Builder, ELEMENTS, Fixup, Kind, Name, Node, Sink};
use axml_xdm::{Error, Item, Result, Sequence};
use axml_xquery::{Control, Inputs, Options, Query, check};

use crate::errors::from_documents;
use crate::prepare::Text;
use crate::scope::Scope;
use crate::{Engine, Request};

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
        let (scope, _finish) = Scope::begin(self, records.flags(), control.clone());
        let peers = chosen(&scope, peers)?;
        let pattern = Pattern::parse(&format!("{name}/*@*"), "");
        axml_documents::check_name(name).map_err(from_documents)?;
        if let Some(taken) = scope.collection(&pattern)?.first() {
            return Err(invalid(format!("the collection {name}/* already holds {taken}")));
        }
        let in_key = |error: Error| error.without_span().within("the key");
        let key = scope.prepare(Text { query: key.into(), ..records.text()? }).map_err(in_key)?;
        let (bucket, variables) =
            (Query::compile(&check(&bucket(), &Options::default())?)?, records.variables()?);
        let mut items = Sequence::empty();
        self.query(&Request { raw: true, ..records.clone() }, &mut items, control.clone())?;
        let mut parts: Vec<_> = peers.iter().map(|_| Fixup::new(Builder::document())).collect();
        parts.iter_mut().for_each(|part| part.start_element(&Name::local_only("part")));
        for (index, item) in items.iter().enumerate() {
            let place = |error: Error| error.within(format_args!("record {}", index + 1));
            let record = element(&item).map_err(place)?;
            let inputs = |context: Item| Inputs {
                context: Some(context),
                variables: variables.clone(),
                control: control.clone(),
                ..Inputs::default()
            };
            let value = key
                .query()?
                .evaluate(inputs(record.clone().into()))
                .and_then(|value| value.atomize_optional());
            let text =
                value.map_err(|error| place(in_key(error)))?.map(|value| value.to_str()).unwrap_or_default();
            let bucket = bucket.evaluate(inputs(text.into()))?.atomize_one()?.as_i64().unwrap_or_default();
            parts[bucket as usize % peers.len()].copy(&record.doc, record.id);
        }
        let names: Vec<_> = (1..=peers.len()).map(|number| format!("{name}/part-{number}")).collect();
        let put = |(name, mut part): (&String, Fixup<Builder>)| {
            part.end_element();
            let tree = part.into_inner().finish().map_err(|error| invalid(error.to_string()))?;
            Ok(Change::put(name, tree).expecting(Expect::Absent))
        };
        let changes = names.iter().zip(parts).map(put).collect::<Result<_>>()?;
        // One commit makes the collection whole, and no move can make it less so.
        let mut entries = self.documents().commit(changes).map_err(from_documents)?;
        for ((entry, name), peer) in
            entries.iter_mut().zip(&names).zip(&peers).filter(|(_, peer)| ***peer != **scope.me())
        {
            let moved = self.network().runtime().block_on(self.documents().move_to(
                Space::Document,
                name,
                peer,
                None,
            ));
            let hint = || {
                format!(
                    "the collection is whole, with the other parts here; `axml move {name} --to {peer}` goes on"
                )
            };
            *entry = moved.map_err(|error| from_documents(error).with_hint(hint()))?;
        }
        Ok(entries)
    }
}

/// The peers in order, so that collections over the same peers are partitioned alike.
fn chosen(scope: &Scope, named: &[String]) -> Result<Vec<String>> {
    let mut peers: Vec<_> = scope.members().iter().map(ToString::to_string).collect();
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
