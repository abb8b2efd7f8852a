//! Signing again after a change of key.
//!
//! A replaced key proves nothing any more, since whoever has it could date a forgery back. What
//! peers have already taken in stays, and each latest version gets a successor that they can pass on.

use axml_net::PublicKey;
use axml_store::Durability;

use crate::entry::Successor;
use crate::records::table;
use crate::signature::Verifier;
use crate::{Documents, Record, Result};

const SIGNED_WITH: &[u8] = b"signed-with";

impl Documents {
    /// `key` is this peer's present one. Once all is signed with it, this does nothing.
    pub(crate) fn sign_again(&self, key: PublicKey) -> Result<()> {
        if self.record::<PublicKey>(table::PEER, SIGNED_WITH)? == Some(key) {
            return Ok(());
        }
        let _turn = self.transaction();
        self.amend(Durability::Now, |draft| {
            let (listing, mut is_complete) = (draft.listing.clone(), true);
            let mut verifier = Verifier::new(self.peers());
            draft.next_step()?;
            for listed in listing.all().filter(|listed| self.owns(listed.entry())) {
                let entry = listed.entry();
                if verifier.accepts(entry) {
                    continue;
                }
                if !listed.is_deleted() && !listed.is_current() {
                    is_complete = false;
                    continue;
                }
                let successor = Successor {
                    id: entry.id,
                    space: entry.space,
                    name: entry.name.clone(),
                    author: entry.author.clone(),
                    content: entry.content.clone(),
                    parent: Some(&**entry),
                    heads: &listed.heads,
                    resolves: &[],
                };
                draft.write(successor, |_| Default::default(), Vec::new());
            }
            draft.records.extend(is_complete.then(|| Record::set(table::PEER, SIGNED_WITH, &key)));
            Ok(())
        })
    }
}
