//! What a decision says, and how it is shown.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::game::{Defeat, Verdict};

/// The most obstacles of each verdict, and the most symbols of one word, that are shown.
pub(crate) const SHOWN: usize = 10;

/// Whether a document can be given a type, and what stands in the way.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decision {
    pub verdict: Verdict,
    pub obstacles: Vec<Obstacle>,
}

/// An element that is not sure to get its type.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Obstacle {
    pub path: String,
    pub verdict: Verdict,
    pub cause: String,
    /// Answers that would defeat the cast, in the order of the calls.
    pub defeat: Vec<Defeat>,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.cause)?;
        for (turn, Defeat { call, answer }) in self.defeat.iter().take(SHOWN).enumerate() {
            let joint = if turn == 0 { "; it fails if" } else { ", then" };
            write!(f, "{joint} {call} returns {}", word(answer))?;
        }
        f.write_str(if self.defeat.len() > SHOWN { ", and so on" } else { "" })
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.obstacles.iter().map(Obstacle::to_string)).join("\n"))
    }
}

pub(crate) fn word(symbols: &[String]) -> String {
    let shown =
        symbols.iter().take(SHOWN).map(String::as_str).chain((symbols.len() > SHOWN).then_some("..."));
    format!("({})", Vec::from_iter(shown).join(", "))
}
