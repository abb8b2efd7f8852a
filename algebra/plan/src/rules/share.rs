//! Evaluates equal subplans once.
//!
//! ```text
//! count(A) div count(A)   =>   receive(c1) div receive(c1)
//! ```
//!
//! Sound unless the subplan builds nodes whose identity can be seen.

use axml_xdm::Str;

use super::Rule;
use crate::drafts::Draft;
use crate::planner::Planner;

pub const RULE: Rule = Rule { name: "share" };

/// Adds a node unless there is an equal one, and gives the channel to read.
pub(crate) fn add(planner: &mut Planner, draft: Draft) -> Str {
    let equal = |other: &&Draft| {
        other.shared_as.is_some()
            && other.mode == draft.mode
            && (&other.shared_as, &other.peer, other.copy) == (&draft.shared_as, &draft.peer, draft.copy)
    };
    if let Some(other) = planner.drafts.iter().find(equal) {
        let channel = other.channel.clone();
        planner.fire(&RULE);
        return channel;
    }
    let channel = draft.channel.clone();
    planner.drafts.push(draft);
    channel
}
