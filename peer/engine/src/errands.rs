//! Requests that one member makes of another in its own name, each with one reply.

use axml_net::{PeerName, Stream};
use axml_xdm::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Engine;
use crate::deliver::Delivery;
use crate::errors::{Fault, from_network, malformed};

pub const PROTOCOL: &str = "errands/1";

/// Each variant names the type of its reply.
#[derive(Serialize, Deserialize)]
pub enum Errand {
    /// `Option<String>`: the DTD that the peer requires under a name.
    Type { name: String },
    /// `Arc<Entry>`
    Deliver(Delivery),
    /// `()`
    Effect(crate::artifacts::Effect),
    /// The entries written, and whether that was done before.
    Write(crate::forward::Write),
}

type Reply = std::result::Result<Vec<u8>, Fault>;

fn encoded(value: Result<impl Serialize>) -> Result<Vec<u8>> {
    postcard::to_stdvec(&value?).map_err(malformed)
}

impl Engine {
    /// Has a peer, which may be this one, run an errand.
    pub(crate) fn errand<T: DeserializeOwned>(&self, peer: &PeerName, errand: Errand) -> Result<T> {
        let network = self.network();
        let reply = match peer == network.name() {
            true => self.run_errand(peer, errand)?,
            false => {
                let reply = network.runtime().block_on(network.request::<_, Reply>(peer, PROTOCOL, &errand));
                reply.map_err(from_network)??
            }
        };
        postcard::from_bytes(&reply).map_err(malformed)
    }

    fn run_errand(&self, from: &PeerName, errand: Errand) -> Result<Vec<u8>> {
        match errand {
            Errand::Type { name } => encoded(self.required_type(&name)),
            Errand::Write(write) => encoded(self.take_write(from, write)),
            Errand::Effect(effect) => encoded(self.apply_effect(from, effect)),
            Errand::Deliver(delivery) => encoded(self.take_delivery(from, delivery)),
        }
    }
}

pub async fn attend(engine: Engine, mut stream: Stream) {
    let Ok(errand) = stream.receiver.expect_message().await else { return };
    _ = crate::serve::thread().spawn(move || {
        let reply: Reply = engine.run_errand(stream.peer(), errand).map_err(Fault::from);
        if let Err(error) = engine.network().runtime().block_on(stream.sender.send_message(&reply)) {
            tracing::debug!(%error, "a reply was not delivered");
        }
    });
}
