//! A disk in memory that fails as real ones do, for tests and simulations.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::{Disk, PackFile};

/// A power cut keeps or loses unsynced writes in pieces of this size.
const SECTOR: usize = 512;

/// Clones share the same files.
#[derive(Clone, Default)]
pub struct MemoryDisk(Arc<Mutex<Platter>>);

#[derive(Default)]
struct Platter {
    files: BTreeMap<u32, Arc<Mutex<Contents>>>,
    capacity: Option<u64>,
    syncs_left: Option<u64>,
    syncs: u64,
}

#[derive(Default, Clone)]
struct Contents {
    written: Vec<u8>,
    durable: Vec<u8>,
    /// Below this offset the two agree.
    clean: usize,
}

impl MemoryDisk {
    /// Writes that would take the files past `bytes` are cut short and fail.
    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.0.lock().capacity = bytes;
    }

    /// After `count` more syncs, every sync, truncation and removal fails, as if the power had gone.
    pub fn fail_after_syncs(&self, count: Option<u64>) {
        self.0.lock().syncs_left = count;
    }

    /// How many syncs have succeeded.
    pub fn syncs(&self) -> u64 {
        self.0.lock().syncs
    }

    /// The total size of the files.
    pub fn used(&self) -> u64 {
        self.0.lock().used()
    }

    /// A new disk with what a power cut might leave now: all that was synced, and for each other
    /// sector the new bytes, the old ones or noise.
    pub fn after_power_cut(&self, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let survival = [0.0, 0.5, 0.9, 1.0][random.usize(..4)];
        let mut after = Platter::default();
        for (&pack, file) in &self.0.lock().files {
            let Contents { written, durable, clean } = &*file.lock();
            let mut left = durable.clone();
            let torn = random.usize(written.len().min(left.len())..=written.len().max(left.len()));
            left.resize(if random.bool() { written.len() } else { torn }, 0);
            let end = left.len().min(written.len());
            for sector in clean / SECTOR..end.div_ceil(SECTOR) {
                let range = (sector * SECTOR).max(*clean).min(end)..((sector + 1) * SECTOR).min(end);
                if random.f64() < survival {
                    left[range.clone()].copy_from_slice(&written[range]);
                } else if random.bool() {
                    random.fill(&mut left[range]);
                }
            }
            let contents = Contents { clean: left.len(), written: left.clone(), durable: left };
            after.files.insert(pack, Arc::new(Mutex::new(contents)));
        }
        Self(Arc::new(Mutex::new(after)))
    }

    /// Flips a bit in the first place where `needle` is stored, and says whether there is one.
    pub fn damage(&self, needle: &[u8]) -> bool {
        self.0.lock().files.values().any(|file| {
            let file = &mut *file.lock();
            let Some(at) = memchr::memmem::find(&file.durable, needle) else { return false };
            file.durable[at] ^= 1;
            file.written[at] ^= 1;
            true
        })
    }
}

impl Platter {
    fn used(&self) -> u64 {
        self.files.values().map(|file| file.lock().written.len() as u64).sum()
    }

    fn powered(&self) -> io::Result<()> {
        if self.syncs_left == Some(0) { Err(io::Error::other("the disk has failed")) } else { Ok(()) }
    }
}

impl Disk for MemoryDisk {
    fn list(&self) -> io::Result<Vec<u32>> {
        Ok(self.0.lock().files.keys().copied().collect())
    }

    fn open(&self, pack: u32) -> io::Result<Arc<dyn PackFile>> {
        let contents = self.0.lock().files.entry(pack).or_default().clone();
        Ok(Arc::new(MemoryFile { disk: self.clone(), contents }))
    }

    fn remove(&self, pack: u32) -> io::Result<()> {
        let mut platter = self.0.lock();
        platter.powered()?;
        platter.files.remove(&pack);
        Ok(())
    }

    fn describe(&self, pack: u32) -> String {
        format!("pack {pack}")
    }
}

struct MemoryFile {
    disk: MemoryDisk,
    contents: Arc<Mutex<Contents>>,
}

impl PackFile for MemoryFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.contents.lock().written.len() as u64)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let platter = self.disk.0.lock();
        let free =
            platter.capacity.map_or(u32::MAX.into(), |capacity| capacity.saturating_sub(platter.used()));
        let file = &mut *self.contents.lock();
        let start = offset as usize;
        let fits = bytes.len().min((file.written.len() + free as usize).saturating_sub(start));
        if fits > 0 {
            file.clean = file.clean.min(start);
            file.written.resize(file.written.len().max(start + fits), 0);
            file.written[start..start + fits].copy_from_slice(&bytes[..fits]);
        }
        if fits < bytes.len() { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn read_at(&self, offset: u64, len: usize) -> io::Result<Bytes> {
        let file = self.contents.lock();
        let range = file.written.get(offset as usize..offset as usize + len);
        range.map(Bytes::copy_from_slice).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }

    fn view(&self, offset: u64, len: usize) -> io::Result<Bytes> {
        self.read_at(offset, len)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.disk.0.lock().powered()?;
        let mut file = self.contents.lock();
        file.written.truncate(len as usize);
        file.clean = file.clean.min(len as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut platter = self.disk.0.lock();
        platter.powered()?;
        platter.syncs_left = platter.syncs_left.map(|left| left - 1);
        platter.syncs += 1;
        let file = &mut *self.contents.lock();
        file.durable.truncate(file.clean);
        file.durable.extend_from_slice(&file.written[file.clean..]);
        file.clean = file.written.len();
        Ok(())
    }
}
