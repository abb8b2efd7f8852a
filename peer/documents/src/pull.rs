//! Running a transfer against the members that may hold its blocks.

use std::sync::Arc;

use axml_net::PeerName;
use axml_store::{Block, Hash, Store, StoreError};
use bytes::Bytes;
use foldhash::HashMap;

use crate::documents::blocking;
use crate::merkle::Blocks;
use crate::protocol::Request;
use crate::transfer::{Need, Packed, Transfer};
use crate::{Documents, Result};

/// Where arriving blocks go: into the store, or into memory in front of it.
pub(crate) struct Shelf {
    store: Arc<Store>,
    loose: Option<HashMap<Hash, Bytes>>,
    /// The compressed size of what has arrived.
    pub received: u64,
}

impl Shelf {
    pub fn stored(documents: &Documents) -> Self {
        Self { store: documents.0.store.clone(), loose: None, received: 0 }
    }

    pub fn in_memory(documents: &Documents) -> Self {
        Self { loose: Some(HashMap::default()), ..Self::stored(documents) }
    }

    fn put(&mut self, blocks: Vec<Block>) -> Result<()> {
        match &mut self.loose {
            Some(loose) => loose.extend(blocks.into_iter().map(|block| (block.hash, block.bytes))),
            // What was asked for is absent or damaged, so it is written either way.
            None => self.store.writer().replace(&blocks)?,
        }
        Ok(())
    }
}

impl Blocks for Shelf {
    fn has(&self, hash: &Hash) -> bool {
        self.loose.as_ref().is_some_and(|loose| loose.contains_key(hash)) || self.store.contains(hash)
    }

    fn read(&self, hash: &Hash) -> Result<Bytes, StoreError> {
        self.loose
            .as_ref()
            .and_then(|loose| loose.get(hash).cloned())
            .map_or_else(|| self.store.block(hash), Ok)
    }
}

impl Documents {
    /// The members to ask for blocks: `first`, then the others that are connected.
    pub(crate) fn sources(&self, first: &PeerName) -> Vec<PeerName> {
        let mut sources: Vec<_> = self.peers().others().into_iter().filter(|other| other.connected).collect();
        sources.sort_by_key(|other| other.name != *first);
        sources.into_iter().map(|other| other.name).collect()
    }

    /// Gets what the sources can supply. The caller looks at what is whole afterwards.
    pub(crate) async fn pull(
        &self,
        mut transfer: Transfer,
        mut sources: Vec<PeerName>,
        shelf: &mut Shelf,
    ) -> Result<()> {
        loop {
            let mut needs = blocking(|| transfer.next_batch(shelf));
            if needs.is_empty() {
                return Ok(());
            }
            for source in sources.clone() {
                let request = Request::Blocks(needs.iter().map(|need| need.want).collect());
                match self.call(&source, &request).await {
                    Ok(packed) => needs = blocking(|| receive(&mut transfer, needs, packed, shelf))?,
                    Err(error) => {
                        tracing::debug!(%error, "a source of pages failed");
                        sources.retain(|other| *other != source);
                    }
                }
                if needs.is_empty() {
                    break;
                }
            }
        }
    }
}

/// Shelves the blocks that came, and returns the needs that are left.
fn receive(
    transfer: &mut Transfer,
    needs: Vec<Need>,
    reply: Vec<Option<Packed>>,
    shelf: &mut Shelf,
) -> Result<Vec<Need>> {
    let (mut met, mut blocks, mut left) = (Vec::new(), Vec::new(), Vec::new());
    for (at, need) in needs.into_iter().enumerate() {
        let packed = reply.get(at).and_then(Option::as_ref);
        shelf.received += packed.map_or(0, Packed::size);
        match packed.and_then(|packed| need.unpack(packed, shelf)) {
            Some(block) => {
                blocks.push(block);
                met.push(need);
            }
            None => left.push(need),
        }
    }
    shelf.put(blocks)?;
    for need in &met {
        transfer.arrived(need, shelf);
    }
    Ok(left)
}
