//! Earlier replies, kept in bounded space for conditional requests and for predictions.

use std::collections::VecDeque;

use hashlink::LinkedHashMap;
use parking_lot::Mutex;

use crate::Request;
use crate::predict::{self, Example, Hints, Prediction, Predictor, Shape};
use crate::reply::Reply;

/// The replies used longest ago are dropped past this.
const MAX_BYTES: usize = 64 << 20;
const MAX_KEPT: usize = 8 << 20;
/// Larger replies are predicted only for the very same request.
const MAX_EXAMPLE: usize = 256 << 10;
/// The latest requests of one shape that predictors learn from.
const EXAMPLES: usize = 32;
/// What an entry costs besides its texts.
const OVERHEAD: usize = 512;

#[derive(Default)]
struct Table {
    replies: LinkedHashMap<Request, Reply>,
    /// Holds only keys of `replies`.
    shapes: std::collections::HashMap<Shape, VecDeque<Request>>,
    bytes: usize,
}

fn cost(request: &Request, reply: &Reply) -> usize {
    let conditions: usize = reply.conditions.iter().map(|(_, value)| value.len()).sum();
    OVERHEAD
        + 3 * request.url.as_str().len()
        + reply.url.len()
        + reply.content_type.len()
        + conditions
        + reply.body.len()
}

impl Table {
    fn forget(&mut self, request: &Request) {
        let Some(reply) = self.replies.remove(request) else { return };
        self.bytes -= cost(request, &reply);
        let shape = Shape::of(request);
        if let Some(alike) = self.shapes.get_mut(&shape) {
            alike.retain(|other| other != request);
            if alike.is_empty() {
                self.shapes.remove(&shape);
            }
        }
    }
}

#[derive(Default)]
pub struct Memory(Mutex<Table>);

impl Memory {
    pub fn recall(&self, request: &Request) -> Option<Reply> {
        self.0.lock().replies.get(request).cloned()
    }

    pub fn learn(&self, request: &Request, reply: Reply) {
        let mut table = self.0.lock();
        table.forget(request);
        if request.has_effects() || reply.no_store || reply.body.len() > MAX_KEPT {
            return;
        }
        if reply.body.len() <= MAX_EXAMPLE {
            let alike = table.shapes.entry(Shape::of(request)).or_default();
            alike.truncate(EXAMPLES - 1);
            alike.push_front(request.clone());
        }
        table.bytes += cost(request, &reply);
        table.replies.insert(request.clone(), reply);
        while table.bytes > MAX_BYTES
            && let Some(oldest) = table.replies.front().map(|(request, _)| request.clone())
        {
            table.forget(&oldest);
        }
    }

    pub fn predict(&self, request: &Request) -> Option<Prediction> {
        if let Some(reply) = self.recall(request) {
            return Some(Prediction { by: Predictor::Cache, reply });
        }
        let examples: Vec<_> = {
            let table = self.0.lock();
            let example =
                |other| Some(Example { hints: Hints::of(other), reply: table.replies.get(other)?.clone() });
            table.shapes.get(&Shape::of(request))?.iter().filter_map(example).collect()
        };
        predict::unseen(&Hints::of(request), &examples)
    }
}
