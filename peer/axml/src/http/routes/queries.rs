//! `/queries`: listing and cancelling what this peer has been asked and is still answering.

use hyper::StatusCode;
use serde::{Deserialize, Serialize};

use crate::http::activity::Task;
use crate::http::{Exchange, Failure};
use crate::peer::Peer;

const SHOWN_CHARACTERS: usize = 2000;

#[derive(Serialize, Deserialize)]
pub struct Running {
    pub id: u64,
    /// The path that it was sent to, such as `/query` or `/update`.
    pub path: String,
    pub seconds: f64,
    pub query: String,
}

fn describe(task: &Task) -> Option<Running> {
    #[derive(Deserialize)]
    struct Asked {
        query: String,
    }
    let (path, body) = task.body.get()?;
    let query = serde_json::from_slice::<Asked>(body).ok()?.query.chars().take(SHOWN_CHARACTERS).collect();
    Some(Running { id: task.id, path: path.clone(), seconds: task.started.elapsed().as_secs_f64(), query })
}

pub fn list(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    exchange.reply(&peer.activity.running().iter().filter_map(|task| describe(task)).collect::<Vec<_>>())
}

pub fn cancel(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let (id, running) = (exchange.name(), peer.activity.running());
    let task = running.iter().find(|task| task.id.to_string() == id && task.body.get().is_some());
    task.ok_or_else(|| Failure::new(404, "axml:no-query", format!("no query {id} is running")))?
        .control
        .cancel();
    exchange.set_status(StatusCode::NO_CONTENT);
    Ok(())
}
