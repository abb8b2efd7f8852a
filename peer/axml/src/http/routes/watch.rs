//! `POST /watch`: the changes to one answer or to many, as JSON lines or as server-sent events.

use std::io::Write;
use std::time::Duration;

use axml_engine::Request;
use axml_engine::live::{Event, Trouble};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::http::exchange::NDJSON;
use crate::http::{Exchange, Failure};
use crate::peer::Peer;

const EVENT_STREAM: &str = "text/event-stream";
/// How soon a silent watch notices that its client has gone.
const POLL: Duration = Duration::from_millis(500);

/// One line of the stream.
#[derive(Default, Serialize, Deserialize)]
pub struct Line {
    /// The position of its query, if several were asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watch: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub op: Option<String>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub synced: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reset: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub away: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed: Option<Failure>,
}

/// A request, and the cursor that it may hold.
fn asked(mut body: Value) -> Result<(Request, Option<String>), Failure> {
    let cursor = body.as_object_mut().and_then(|fields| fields.remove("cursor")).unwrap_or_default();
    let read =
        serde_json::from_value(body).and_then(|request| Ok((request, serde_json::from_value(cursor)?)));
    read.map_err(|error| {
        Failure::bad_request(format!("the body is not the JSON that this route takes: {error}"))
    })
}

pub fn post(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let (asks, numbered) = match exchange.json()? {
        Value::Array(bodies) => (bodies.into_iter().map(asked).collect::<Result<Vec<_>, _>>()?, true),
        body => (vec![asked(body)?], false),
    };
    if asks.is_empty() {
        return Err(Failure::bad_request("the array holds no query"));
    }
    let usual = exchange.header("last-event-id").map(str::to_owned).or(exchange.parameter("cursor")?);
    let mut watcher = peer.engine.watcher();
    for (request, cursor) in &asks {
        let cursor = cursor.as_ref().or(usual.as_ref()).map(String::as_str);
        watcher.add(request, cursor).map_err(|error| Failure::in_query(error, &request.query))?;
    }
    let as_events = exchange.header("accept").is_some_and(|accepted| accepted.contains(EVENT_STREAM));
    exchange.set_header("content-type", if as_events { EVENT_STREAM } else { NDJSON });
    exchange.set_header("cache-control", "no-store");
    // One query that fails from the start is refused, unless it is being resumed.
    let (mut may_refuse, control) = (!numbered && usual.is_none() && asks[0].1.is_none(), exchange.control());
    while !control.is_cancelled() {
        let events = exchange.wait(async { tokio::time::timeout(POLL, watcher.next()).await });
        for (number, event) in events.unwrap_or_default() {
            let mut lines = Lines { exchange, as_events, watch: numbered.then_some(number) };
            match event {
                Event::Trouble(Trouble::Failed(error)) if may_refuse => {
                    return Err(Failure::in_query(error, &asks[number].0.query));
                }
                event => lines.event(event)?,
            }
            may_refuse = false;
        }
        exchange.flush()?;
    }
    Ok(())
}

struct Lines<'a, 'b> {
    exchange: &'a mut Exchange<'b>,
    as_events: bool,
    watch: Option<usize>,
}

impl Lines<'_, '_> {
    fn event(&mut self, event: Event) -> Result<(), Failure> {
        let line = match event {
            Event::Reset => Line { reset: Some(true), ..Line::default() },
            Event::Trouble(Trouble::Away(peer)) => Line { away: Some(peer.to_string()), ..Line::default() },
            Event::Trouble(Trouble::Failed(error)) => Line { failed: Some(error.into()), ..Line::default() },
            Event::Batch(rows, cursor) => {
                for (op, sign) in [("remove", -1), ("add", 1)] {
                    for cell in rows.cells(sign) {
                        let (kind, value) = (Some(cell.type_name()), Some(cell.text().to_string()));
                        self.write(Line { op: Some(op.into()), kind, value, ..Line::default() })?;
                    }
                }
                Line { synced: Some(true), cursor: Some(cursor), ..Line::default() }
            }
        };
        self.write(line)
    }

    fn write(&mut self, line: Line) -> Result<(), Failure> {
        let line = Line { watch: self.watch, ..line };
        if !self.as_events {
            return self.exchange.write_line(&line);
        }
        if let Some(cursor) = line.cursor.as_ref().filter(|_| self.watch.is_none()) {
            writeln!(self.exchange, "id: {cursor}")?;
        }
        write!(self.exchange, "data: ")?;
        self.exchange.write_line(&line)?;
        Ok(writeln!(self.exchange)?)
    }
}
