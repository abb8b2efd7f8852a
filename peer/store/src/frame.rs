//! The bytes of a pack: a header, then checksummed frames. `docs/storage.md` has the layout.

use std::io;

use bytes::Bytes;

use crate::disk::PackFile;
use crate::{Block, FORMAT, Hash};

const PACK_MAGIC: &[u8; 8] = b"AXMLPACK";
const FRAME_MAGIC: &[u8; 3] = b"\xA7\x78\xF1";
pub(crate) const PACK_HEADER: u64 = 32;
pub(crate) const FRAME_HEADER: u64 = 40;
const TABLE_ROW: usize = 36;
const ALIGN: usize = 8;

fn number<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes[at + index])
}

/// A random number for each pack. It enters every checksum with the frame's offset, so that no
/// stored content and no frame from elsewhere can pass for a frame of this pack.
#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Salt(pub u64);

pub(crate) enum PackHeader {
    Valid(Salt),
    Newer(u32),
    Invalid,
}

impl PackHeader {
    pub fn encode(pack: u32, salt: Salt) -> Vec<u8> {
        let mut bytes =
            [PACK_MAGIC, &FORMAT.to_le_bytes()[..], &pack.to_le_bytes(), &salt.0.to_le_bytes()].concat();
        bytes.extend_from_slice(&Hash::of(&bytes).0[..8]);
        bytes
    }

    pub fn read(file: &dyn PackFile, pack: u32) -> io::Result<Self> {
        if file.size()? < PACK_HEADER {
            return Ok(Self::Invalid);
        }
        let bytes = file.read_at(0, PACK_HEADER as usize)?;
        let intact = bytes.starts_with(PACK_MAGIC) && Hash::of(&bytes[..24]).0[..8] == bytes[24..];
        Ok(match u32::from_le_bytes(number(&bytes, 8)) {
            FORMAT if intact && u32::from_le_bytes(number(&bytes, 12)) == pack => {
                Self::Valid(Salt(u64::from_le_bytes(number(&bytes, 16))))
            }
            format if intact && format > FORMAT => Self::Newer(format),
            _ => Self::Invalid,
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Kind {
    /// A table of hashes and lengths, then those blocks.
    Blocks = 1,
    /// Changes to records, applied all or none.
    Commit = 2,
    /// Nothing but the news that what came before is synced.
    Seal = 3,
    /// Every record, and the packs still in use. It replaces all earlier commits.
    Base = 4,
}

pub(crate) struct Frame {
    pub kind: Kind,
    pub offset: u64,
    /// How much of the pack was synced when this frame was written.
    pub synced: u64,
    pub meta: Bytes,
    pub end: u64,
    pub checksum: [u8; 16],
}

/// Where a frame goes.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub salt: Salt,
    pub offset: u64,
    pub synced: u64,
}

fn checksum(salt: Salt, offset: u64, header: &[u8], meta: &[u8]) -> [u8; 16] {
    let mut hasher = blake3::Hasher::new();
    hasher.update(&salt.0.to_le_bytes()).update(&offset.to_le_bytes()).update(header).update(meta);
    number(hasher.finalize().as_bytes(), 0)
}

pub(crate) fn block_table(blocks: &[&Block]) -> Vec<u8> {
    let mut table = Vec::with_capacity(blocks.len() * TABLE_ROW);
    for block in blocks {
        table.extend_from_slice(&block.hash.0);
        table.extend_from_slice(&(block.bytes.len() as u32).to_le_bytes());
    }
    table
}

/// The room that a block takes in a pack.
pub(crate) fn stored_size(len: u32) -> u64 {
    ((len as usize).next_multiple_of(ALIGN) + TABLE_ROW) as u64
}

impl Frame {
    /// Replaces the contents of `out` with a frame.
    pub fn encode(out: &mut Vec<u8>, place: Place, kind: Kind, meta: Bytes, blocks: &[&Block]) -> Self {
        let data: usize = blocks.iter().map(|block| block.bytes.len().next_multiple_of(ALIGN)).sum();
        out.clear();
        out.extend_from_slice(FRAME_MAGIC);
        out.push(kind as u8);
        out.extend_from_slice(&(meta.len() as u32).to_le_bytes());
        out.extend_from_slice(&(data as u64).to_le_bytes());
        out.extend_from_slice(&place.synced.to_le_bytes());
        let checksum = checksum(place.salt, place.offset, out, &meta);
        out.extend_from_slice(&checksum);
        for bytes in [&meta].into_iter().chain(blocks.iter().map(|block| &block.bytes)) {
            out.extend_from_slice(bytes);
            out.resize(out.len().next_multiple_of(ALIGN), 0);
        }
        let Place { offset, synced, .. } = place;
        Self { kind, offset, synced, meta, end: offset + out.len() as u64, checksum }
    }

    /// The frame at `offset` of a file of `size` bytes, if a whole and intact one is there.
    pub fn read(file: &dyn PackFile, size: u64, salt: Salt, offset: u64) -> io::Result<Option<Self>> {
        if offset + FRAME_HEADER > size {
            return Ok(None);
        }
        let header = file.read_at(offset, FRAME_HEADER as usize)?;
        let kinds = [Kind::Blocks, Kind::Commit, Kind::Seal, Kind::Base];
        let Some(kind) = kinds.into_iter().find(|kind| *kind as u8 == header[3]) else { return Ok(None) };
        let meta_len = u32::from_le_bytes(number(&header, 4)) as usize;
        let data = u64::from_le_bytes(number(&header, 8));
        let end = (offset + FRAME_HEADER + meta_len.next_multiple_of(ALIGN) as u64).saturating_add(data);
        if !header.starts_with(FRAME_MAGIC) || end > size {
            return Ok(None);
        }
        let meta = file.read_at(offset + FRAME_HEADER, meta_len)?;
        let checksum = checksum(salt, offset, &header[..24], &meta);
        let synced = u64::from_le_bytes(number(&header, 16));
        let frame = Self { kind, offset, synced, meta, end, checksum };
        let listed: u64 = frame.blocks().map(|(.., len)| u64::from(len).next_multiple_of(ALIGN as u64)).sum();
        Ok((checksum == header[24..] && synced <= offset && listed == data).then_some(frame))
    }

    /// The first intact frame at or after `offset`.
    pub fn search(file: &dyn PackFile, size: u64, salt: Salt, mut offset: u64) -> io::Result<Option<Self>> {
        while offset < size {
            let window = file.read_at(offset, (size - offset).min(1 << 20) as usize)?;
            for at in memchr::memmem::find_iter(&window, FRAME_MAGIC).filter(|at| at % ALIGN == 0) {
                if let Some(frame) = Self::read(file, size, salt, offset + at as u64)? {
                    return Ok(Some(frame));
                }
            }
            offset += window.len() as u64;
        }
        Ok(None)
    }

    /// The hash, offset and length of each block in the frame.
    pub fn blocks(&self) -> impl Iterator<Item = (Hash, u64, u32)> + '_ {
        let table = if self.kind == Kind::Blocks { &self.meta[..] } else { &[] };
        let mut next = self.offset + FRAME_HEADER + table.len().next_multiple_of(ALIGN) as u64;
        table.chunks_exact(TABLE_ROW).map(move |row| {
            let (offset, len) = (next, u32::from_le_bytes(number(row, 32)));
            next += (len as usize).next_multiple_of(ALIGN) as u64;
            (Hash(number(row, 0)), offset, len)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk::{Disk, MemoryDisk};

    fn is_read(synced: u64, table: &[&Block], blocks: &[&Block]) -> bool {
        let (file, mut bytes) = (MemoryDisk::default().open(1).unwrap(), Vec::new());
        let place = Place { salt: Salt(1), offset: PACK_HEADER, synced };
        let end = Frame::encode(&mut bytes, place, Kind::Blocks, block_table(table).into(), blocks).end;
        file.write_at(PACK_HEADER, &bytes).unwrap();
        Frame::read(&*file, end, place.salt, PACK_HEADER).unwrap().is_some()
    }

    /// It would vouch for a torn tail, which would then stay in front of new writes.
    #[test]
    fn a_frame_cannot_say_that_what_follows_it_is_synced() {
        assert_eq!([PACK_HEADER, PACK_HEADER + 1].map(|synced| is_read(synced, &[], &[])), [true, false]);
    }

    #[test]
    fn a_frame_holds_just_the_blocks_that_it_lists() {
        let block = &[&Block::new(vec![1; 9])];
        assert!(is_read(0, block, block));
        assert!(!is_read(0, block, &[]) && !is_read(0, &[], block));
    }
}
