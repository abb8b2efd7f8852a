//! Channels that have no sender in the plan: events that are posted to a peer drive them.

use serde::{Deserialize, Serialize};

/// An input channel of one node, and the window through which the node sees its events.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Input {
    /// The name to which events are posted, and by which the node receives them.
    pub channel: String,
    /// The window holds this many events.
    #[serde(default)]
    pub keep: Option<usize>,
    /// The window holds the events of this long, as in `10m`.
    #[serde(default)]
    pub within: Option<String>,
    /// Each window is seen once it is complete, and shares no event with the next. Otherwise it slides.
    #[serde(default)]
    pub tumbling: bool,
}
