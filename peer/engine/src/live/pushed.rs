//! Pushed calls whose source sends only what changes: a filter or a map over one document.

use std::collections::BTreeSet;
use std::sync::Arc;

use axml_documents::{FullName, Space};
use axml_live::{List, Listing};
use axml_tree::Document;
use axml_xdm::{Moment, Result, Sequence};
use axml_xquery::Control;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::activation::Site;
use super::hub::{self, obstacle};
use super::link::{self, Outlet, Update, subscribe};
use super::placement::{Placement, Resolver};
use super::stored_call::Results;
use super::wakers::{Topic, Waker};
use crate::Engine;
use crate::request::Flags;
use crate::scope::Scope;

#[derive(Serialize, Deserialize)]
pub struct Order {
    document: FullName,
    listing: Listing,
    now: Moment,
}

/// The source's side. It sends patches once the last have been `stored`, so a slow owner gets them merged.
pub async fn serve(engine: Engine, order: Order, outlet: Outlet, control: Control, stored: Arc<Notify>) {
    let (waker, inputs) = (Waker::new(&engine), axml_live::inputs(order.now, control));
    waker.follow(Topic::Content, [order.document.to_string().as_str()]);
    let (order, mut known) = (Arc::new(order), None);
    loop {
        let (here, order, inputs, send) = (engine.clone(), order.clone(), inputs.clone(), outlet.clone());
        let turns = if known.is_none() { &engine.live().heavy } else { &engine.live().light };
        let step = move || -> Result<_> {
            let (is_first, (_, tree)) =
                (known.is_none(), hub::open(&here.documents().snapshot(), &order.document)?);
            let mut list = known.map_or_else(|| List::new(&order.listing), Ok)?;
            let patches =
                Some(list.advance(&inputs, tree)?).filter(|patches| is_first || !patches.is_empty());
            Ok((list, patches.map(|patches| send(Update::Patches(patches))).is_some()))
        };
        let has_sent;
        (known, has_sent) = match turns.run(step).await {
            Some(Ok((list, has_sent))) => (Some(list), has_sent),
            Some(Err(error)) => return outlet(Update::Broken(error.message().into())),
            None => return outlet(Update::Broken(hub::BUG.into())),
        };
        if has_sent {
            stored.notified().await;
        }
        waker.bell.rung().await;
    }
}

/// What a call's source must run, and what its names were taken to mean.
async fn order(engine: &Engine, site: &Site, waker: &Waker, control: &Control) -> Option<(Order, Placement)> {
    let (here, site, control) = (engine.clone(), site.clone(), control.clone());
    let look = move || -> Result<_> {
        let (scope, _finish) = Scope::begin(&here, Flags::fresh(), control.clone());
        let ((entry, tree, call), mut resolver) = (site.open(&scope.session().own)?, Resolver::new(&scope));
        let inputs = axml_live::inputs(scope.now(), control);
        let (origin, author, listing) =
            axml_live::listing((&tree, call.id), &entry.author, &inputs, &mut resolver)?;
        let document = resolver.name(Space::Document, &origin.uri, Some(&author))?;
        match scope
            .listing()
            .find(Space::Document, &document)
            .is_some_and(|listed| listed.entry().has_calls())
        {
            true => Err(obstacle(&document, "holds calls")),
            false => Ok((Order { document, listing, now: scope.now() }, resolver.placement)),
        }
    };
    waker.begin(Topic::Meaning);
    let (order, placement) = engine.live().outward.run(look).await?.ok()?;
    waker.follow(Topic::Meaning, placement.names());
    Some((order, placement))
}

/// The owner's side. It stores what the source sends for as long as it can, and counts the batches in `stored`.
pub async fn follow(
    engine: &Engine,
    site: &Site,
    waker: &Waker,
    control: &Control,
    stored: &mut u64,
) -> Option<()> {
    let (first, placement) = order(engine, site, waker, control).await?;
    let (source, (sender, mut updates)) = (first.document.clone(), tokio::sync::mpsc::unbounded_channel());
    let reads: Arc<BTreeSet<_>> =
        Arc::new(placement.names().map(Into::into).chain([source.to_string()]).collect());
    let outlet = Arc::new(move |update| drop(sender.send(update)));
    let subscription =
        subscribe(engine, &source.owner, engine.network().name(), link::Order::List(first), outlet);
    let mut last: Option<Document> = None;
    loop {
        let update = tokio::select! {
            update = updates.recv() => update?,
            () = waker.bell.rung() => {
                let (again, meant) = order(engine, site, waker, control).await?;
                (again.document == source && meant == placement).then_some(())?;
                continue;
            }
        };
        let Update::Patches(patches) = update else { return None };
        let (here, site, reads) = (engine.clone(), site.clone(), reads.clone());
        let store = move || {
            let results = match last {
                Some(since) => Results::Patched { since, patches },
                None => {
                    Results::Whole(patches.first().map_or(Ok(Sequence::empty()), axml_live::Patch::inserted)?)
                }
            };
            site.store(&here, Ok(Some(results)), Some(&reads), None)
        };
        last = Some(engine.live().outward.run(store).await?.ok()?.tree);
        *stored += 1;
        subscription.acknowledge();
    }
}
