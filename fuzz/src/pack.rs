//! Pack files, opened as a store and then as documents. A store that opens must keep a new write.

use std::sync::Arc;

use axml_documents::{Documents, Expect, Pattern, Space};
use axml_net::Network;
use axml_store::disk::{Disk, MemoryDisk};
use axml_store::{Durability, Options, Store};

use crate::cluster::Cluster;
use crate::{Target, xml};

/// Sizes and places from `docs/storage.md`.
const PACK_HEADER: usize = 32;
const FRAME_HEADER: usize = 40;
const FRAME_MAGIC: &[u8] = b"\xA7\x78\xF1";

/// Bits of an input's first byte. The pack follows it.
const RESEAL: u8 = 1;
const SALVAGE: u8 = 2;

pub struct Packs {
    network: Network,
    _cluster: Cluster,
}

/// Makes the checksums right again, so that a changed byte reaches the decoders behind them.
fn reseal(pack: &mut [u8]) -> Option<()> {
    let sum = blake3::hash(pack.get(..PACK_HEADER)?.split_at(24).0);
    pack[24..PACK_HEADER].copy_from_slice(&sum.as_bytes()[..8]);
    for at in (PACK_HEADER..pack.len().saturating_sub(FRAME_HEADER - 1)).step_by(8) {
        let length = u32::from_le_bytes(*pack[at + 4..].first_chunk()?) as usize;
        if let Some(meta) =
            pack[at + FRAME_HEADER..].get(..length).filter(|_| pack[at..].starts_with(FRAME_MAGIC))
        {
            let sum =
                blake3::hash(&[&pack[16..24], &(at as u64).to_le_bytes(), &pack[at..at + 24], meta].concat());
            pack[at + 24..at + FRAME_HEADER].copy_from_slice(&sum.as_bytes()[..16]);
        }
    }
    Some(())
}

impl Packs {
    pub fn new() -> Self {
        let cluster = Cluster::new(0);
        Self { network: cluster.join("p1"), _cluster: cluster }
    }

    fn documents(&self, store: Store) -> Option<Documents> {
        Documents::over(store, Arc::new(self.network.clone()), self.network.runtime().clone()).ok()
    }
}

impl Target for Packs {
    fn seeds(&self) -> Vec<Vec<u8>> {
        let disk = MemoryDisk::default();
        let documents =
            self.documents(Store::on(Arc::new(disk.clone()), Options::default()).unwrap()).unwrap();
        let mut packs = vec![include_bytes!("../../peer/documents/src/tests/format-1.pack").to_vec()];
        for (name, text) in [("a", "<a b='c'>d</a>"), ("a", "<a/>"), ("b", "<b/>")] {
            documents.put(name, xml::parsed(text), Expect::Any).unwrap();
            let pack = disk.open(1).unwrap();
            packs.push(pack.read_at(0, pack.size().unwrap() as usize).unwrap().into());
        }
        documents.close();
        packs
            .iter()
            .flat_map(|pack| [0, RESEAL, RESEAL | SALVAGE].map(|mode| [&[mode], &pack[..]].concat()))
            .collect()
    }

    fn run(&self, input: &[u8]) {
        let Some((&mode, pack)) = input.split_first() else { return };
        let (disk, mut pack) = (MemoryDisk::default(), pack.to_vec());
        if mode & RESEAL != 0 {
            reseal(&mut pack);
        }
        disk.open(1).unwrap().write_at(0, &pack).unwrap();
        let open = || {
            Store::on(Arc::new(disk.clone()), Options { salvage: mode & SALVAGE != 0, ..Options::default() })
        };
        let Ok(store) = open() else { return };
        store.check_log().unwrap();
        store.writer().commit(vec![("\x7fkey".into(), Some("value".into()))], Durability::Now).unwrap();
        let records = store.records(b"");
        drop(store);
        let store = open().unwrap();
        assert_eq!(store.record(b"\x7fkey").unwrap(), "value");
        assert!(mode != 0 || store.records(b"") == records);

        let Some(documents) = self.documents(store) else { return };
        documents.close();
        let snapshot = documents.snapshot();
        for listed in snapshot.list(Space::Document, &Pattern::everything()) {
            _ = (snapshot.document(listed).map(|doc| xml::walk(&doc)), documents.past(&listed.entry().id));
        }
    }
}
