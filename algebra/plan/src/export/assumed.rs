//! A plan's assumptions, as they are written.

use axml_tree::Hash;
use axml_xdm::Result;
use serde::{Deserialize, Serialize};

use crate::plan::invalid;
use crate::{Assumption, Source};

/// It names either a document or one owner's collection.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Assumed {
    pub peer: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doc: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub collection: Option<String>,
    /// In hexadecimal.
    pub versions: String,
}

impl Assumed {
    pub fn of(Assumption { peer, source, versions }: &Assumption) -> Self {
        let name = |glob| (source.glob == glob).then(|| source.to_string());
        let versions = Hash(*versions).to_string();
        Self { peer: peer.clone(), doc: name(false), collection: name(true), versions }
    }

    pub fn read(self) -> Result<Assumption> {
        let (glob, name) = (self.collection.is_some(), self.doc.xor(self.collection).unwrap_or_default());
        let Some((name, owner)) = name.rsplit_once('@') else {
            return Err(invalid("an assumption needs the full name of one doc or one collection"));
        };
        let byte = |digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
        let bytes: Option<Vec<_>> = self.versions.as_bytes().chunks(2).map(byte).collect();
        let versions = (bytes.and_then(|bytes| bytes.try_into().ok())).ok_or_else(|| {
            invalid(format!("the assumed versions of {name}@{owner} are not 64 hexadecimal digits"))
        })?;
        Ok(Assumption {
            peer: self.peer,
            source: Source { owner: owner.into(), name: name.into(), glob },
            versions,
        })
    }
}
