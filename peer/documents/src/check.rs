//! Finding damage, and repairing it from memory and from other peers.

use std::sync::Arc;

use axml_store::{Durability, Hash};
use serde::{Deserialize, Serialize};

use crate::content::{Opened, Prepared};
use crate::documents::blocking;
use crate::listing::Listing;
use crate::maintenance::live_blocks;
use crate::pull::Shelf;
use crate::records::table;
use crate::transfer::Transfer;
use crate::{Documents, Entry, FullName, Listed, Past, Result, Space, merkle};

/// A version with a damaged or missing page.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Damage {
    pub space: Space,
    pub name: FullName,
    pub version: u64,
    pub repaired: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Checked {
    /// The pages and inner nodes that were read.
    pub blocks: usize,
    pub damage: Vec<Damage>,
    /// Damaged frames of the log. The log has been written again without them, and nothing is lost.
    pub mended: Vec<String>,
}

impl Documents {
    /// Reads everything that this peer keeps, and repairs what it can. Queries and writes go on.
    pub async fn check(&self) -> Result<Checked> {
        let (blocks, damaged) = blocking(|| self.find_damage())?;
        let mut transfer = Transfer::repair();
        for entry in &damaged {
            blocking(|| self.repair_from_memory(entry))?;
            transfer.add(entry.root()?, None);
        }
        self.pull(transfer, self.sources(self.name()), &mut Shelf::stored(self)).await?;
        self.catch_up().await;
        blocking(|| {
            let mended: Vec<String> = self.store().check_log()?.iter().map(ToString::to_string).collect();
            if !mended.is_empty() {
                self.reclaim_with(0.0)?;
            }
            self.flush()?;
            let damage = |entry: &Arc<Entry>| Damage {
                space: entry.space,
                name: entry.name.clone(),
                version: entry.version.number,
                repaired: self.is_whole(entry),
            };
            Ok(Checked { blocks, damage: damaged.iter().map(damage).collect(), mended })
        })
    }

    /// The latest versions of this peer's own documents that it does not hold.
    pub(crate) fn lacking<'a>(&'a self, listing: &'a Listing) -> impl Iterator<Item = &'a Arc<Entry>> {
        let lacks =
            |listed: &&Listed| self.owns(listed.entry()) && !listed.is_deleted() && !listed.is_current();
        listing.all().filter(lacks).map(Listed::entry)
    }

    pub(crate) fn is_whole(&self, entry: &Entry) -> bool {
        entry.content.as_ref().is_none_or(|content| merkle::is_whole(self.store(), content.root))
    }

    fn find_damage(&self) -> Result<(usize, Vec<Arc<Entry>>)> {
        let listing = self.listing();
        let mut kept: Vec<_> =
            self.records::<Past>(table::HISTORY)?.into_iter().map(|(_, past)| past.entry).collect();
        kept.extend(listing.all().filter_map(Listed::held).cloned());
        let live = live_blocks(self.store(), listing.all().filter(|listed| listed.held.is_some()))?;
        // Reading a damaged block makes the store count it as missing.
        let unsound = live.iter().filter(|hash| self.store().block(hash).is_err()).count();
        kept.retain(|entry| unsound > 0 && !self.is_whole(entry));
        // After a restore, the latest version of an own document may be known and its pages not be here.
        kept.extend(self.lacking(&listing).cloned());
        kept.sort_by_key(|entry| (entry.name.clone(), entry.version));
        kept.dedup();
        Ok((live.len(), kept))
    }

    /// An open tree may have a sound copy of a page. It may also map the damaged one, so it is closed.
    fn repair_from_memory(&self, entry: &Arc<Entry>) -> Result<()> {
        self.amend(Durability::Now, |draft| {
            let Some(listed) =
                draft.listing.get(&entry.id).filter(|listed| listed.held() == Some(entry)).cloned()
            else {
                return Ok(());
            };
            if let Some(tree) = listed.opened.open_tree() {
                let blocks = Prepared::new(&tree, &entry.author, &Default::default())?.blocks;
                draft.writer.add(blocks.iter().filter(|block| Hash::of(&block.bytes) == block.hash))?;
            }
            draft.set(listed.holding(Some(entry.clone()), Opened::default()));
            Ok(())
        })
    }
}
