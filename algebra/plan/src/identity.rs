//! Finds the cuts that would break node identity or document order.
//!
//! Each channel brings its own projection of a document. Two projections of one document must
//! never meet in `is`, `<<`, a set operation or the sorting of a path's result.

use std::collections::BTreeSet;

use axml_active::Source as Carrier;
use axml_syntax::Expr;

use crate::Source;
use crate::planner::Planner;
use crate::usage::received;

/// The sources whose nodes must all come from one projection for the plan to be sound.
pub(crate) fn clashes(planner: &mut Planner, body: &Expr) -> BTreeSet<Source> {
    let keeps_identity =
        |channel: &str| planner.drafts.iter().any(|draft| draft.channel == channel && !draft.copy);
    let queries = planner.drafts.iter().map(|draft| &draft.expr).chain([body]);
    let queries: Vec<_> =
        queries.filter(|query| received(query).any(|channel| keeps_identity(channel))).cloned().collect();
    let mut clashes = BTreeSet::new();
    for query in queries {
        for (a, b) in planner.demands(query).meetings {
            if !matches!((&a, &b), (Carrier::Channel(_), _) | (_, Carrier::Channel(_))) {
                continue;
            }
            let (ours, theirs) = (carried(planner, &a), carried(planner, &b));
            if ours.iter().any(|a| theirs.iter().any(|b| planner.catalog.overlap(a, b))) {
                clashes.extend(ours.into_iter().chain(theirs));
            }
        }
    }
    clashes
}

/// The sources whose stored nodes may reach a query that way.
fn carried(planner: &Planner, carrier: &Carrier) -> BTreeSet<Source> {
    match carrier {
        Carrier::Channel(channel) => {
            let senders = planner.drafts.iter().filter(|draft| draft.channel == *channel && !draft.copy);
            senders.flat_map(|draft| planner.reads(&draft.expr).sources).collect()
        }
        Carrier::Doc(uri) | Carrier::Collection(uri) => {
            planner.known.iter().filter(|source| *uri == source.to_string()).cloned().collect()
        }
        Carrier::AnyDocument | Carrier::Call(_) => planner.known.clone(),
        _ => BTreeSet::new(),
    }
}
