//! Blocks of a few large sparse files. So any number of them take few descriptors, and a peer maps
//! each file once.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::ptr::NonNull;

use memmap2::{MmapOptions, MmapRaw};
use rucx::raw::window::FilePlace;
use rucx::raw::{SharedFd, SharedFile, Worker};
use rustix::param::page_size;

use super::free_list::FreeList;

/// No two blocks share a cache line.
const GRAIN: usize = 64;
const FIRST_SEGMENT: usize = 4 << 20;
/// Freed bytes keep their pages until they are so many, since programs take the same buffer again and again.
const MOST_SLACK: usize = 128 << 20;
/// Writing zeros to fewer costs less than dropping their pages.
const LEAST_DROPPED: usize = 64 << 10;

pub struct Segment {
    pub file: SharedFile,
    pub map: MmapRaw,
    free: FreeList,
    /// Present once peers have been told of it.
    offer: Option<SharedFd>,
}

impl Segment {
    fn new(len: usize) -> io::Result<Self> {
        let file = SharedFile::create("rucx-windows", len)?;
        let map = MmapOptions::new()
            .len(len)
            .map_raw(&std::os::fd::AsFd::as_fd(&file))?;
        let mut segment = Self {
            file,
            map,
            free: FreeList::default(),
            offer: None,
        };
        segment.free.give(segment.addresses());
        Ok(segment)
    }

    fn addresses(&self) -> Range<usize> {
        let start = self.map.as_mut_ptr().addr();
        start..start + self.map.len()
    }

    fn offsets(&self, addresses: Range<usize>) -> Range<usize> {
        addresses.start - self.addresses().start..addresses.end - self.addresses().start
    }

    fn pointer(&self, address: usize) -> NonNull<u8> {
        NonNull::new(self.map.as_mut_ptr().with_addr(address)).expect("it lies in the mapping")
    }

    /// Gives back the pages that lie wholly within the addresses, and returns those that now hold zeros.
    fn drop_pages(&self, addresses: Range<usize>) -> Range<usize> {
        let pages = addresses.start.next_multiple_of(page_size())
            ..addresses.end / page_size() * page_size();
        match !pages.is_empty() && self.file.release(self.offsets(pages.clone())).is_ok() {
            true => pages,
            false => addresses.end..addresses.end,
        }
    }
}

pub struct Arena {
    pub segments: Vec<Segment>,
    /// The length of each block, by its address.
    blocks: BTreeMap<usize, usize>,
    /// About how many free bytes have pages.
    slack: usize,
}

/// A file is as sparse as it likes, so this stands in for the kernel's refusal of a hopeless request.
fn could_be_held(len: usize) -> bool {
    let system = rustix::system::sysinfo();
    len as u64 <= (system.totalram as u64 + system.totalswap as u64) * u64::from(system.mem_unit)
}

impl Arena {
    pub const fn new() -> Self {
        Self {
            segments: Vec::new(),
            blocks: BTreeMap::new(),
            slack: 0,
        }
    }

    /// The block holds zeros if every earlier one has been [cleared](Arena::clear).
    pub fn allocate(&mut self, len: usize, alignment: usize) -> io::Result<NonNull<u8>> {
        let len = len
            .max(1)
            .checked_next_multiple_of(GRAIN)
            .ok_or(io::ErrorKind::OutOfMemory)?;
        let take = |(index, segment): (usize, &mut Segment)| {
            Some((index, segment.free.take(len, alignment, GRAIN)?))
        };
        let Some((index, start)) = self.segments.iter_mut().enumerate().find_map(take) else {
            let needed = len
                .checked_add(alignment)
                .filter(|&needed| could_be_held(needed))
                .ok_or(io::ErrorKind::OutOfMemory)?;
            let total: usize = self.segments.iter().map(|segment| segment.map.len()).sum();
            self.segments.push(Segment::new(
                needed.max(total).next_multiple_of(FIRST_SEGMENT),
            )?);
            return self.allocate(len, alignment);
        };
        let segment = &mut self.segments[index];
        if let Err(cause) = segment.file.reserve(segment.offsets(start..start + len)) {
            segment.free.give(start..start + len);
            return Err(cause.into());
        }
        self.blocks.insert(start, len);
        self.slack = self.slack.saturating_sub(len);
        Ok(segment.pointer(start))
    }

    fn segment_of(&mut self, address: usize) -> Option<&mut Segment> {
        self.segments
            .iter_mut()
            .find(|segment| segment.addresses().contains(&address))
    }

    /// Fills a block with zeros.
    ///
    /// # Safety
    /// It is one of this arena's, and nobody uses it any more.
    pub unsafe fn clear(&mut self, block: NonNull<u8>) {
        let start = block.addr().get();
        let end = start + self.blocks[&start];
        let segment = self.segment_of(start).expect("it holds the block");
        let dropped = if end - start < LEAST_DROPPED {
            end..end
        } else {
            segment.drop_pages(start..end)
        };
        for edge in [start..dropped.start, dropped.end..end] {
            // SAFETY: those are bytes of the block.
            unsafe { block.add(edge.start - start).write_bytes(0, edge.len()) };
        }
    }

    /// # Safety
    /// As for [`Arena::clear`].
    pub unsafe fn free(&mut self, block: NonNull<u8>) {
        let start = block.addr().get();
        let len = self
            .blocks
            .remove(&start)
            .expect("the block is this arena's");
        self.segment_of(start)
            .expect("it holds the block")
            .free
            .give(start..start + len);
        self.slack += len;
        if self.slack > MOST_SLACK {
            self.slack = 0;
            for segment in &self.segments {
                segment
                    .free
                    .ranges(page_size())
                    .for_each(|range| _ = segment.drop_pages(range));
            }
        }
    }

    /// Where peers find `len` bytes at `address`, if one segment holds them and can be offered.
    pub fn place_of(&mut self, worker: &Worker, address: usize, len: usize) -> Option<FilePlace> {
        let segment = self
            .segment_of(address)
            .filter(|segment| len <= segment.addresses().end - address)?;
        if segment.offer.is_none() {
            segment.offer = worker.share(&segment.file).ok();
        }
        Some(FilePlace {
            file: segment.offer.as_ref()?.key(),
            file_len: (segment.map.len() as u64).into(),
            offset: ((address - segment.addresses().start) as u64).into(),
        })
    }

    /// The blocks stay, but no further peer can map them.
    pub fn withdraw(&mut self) {
        self.segments
            .iter_mut()
            .for_each(|segment| segment.offer = None);
    }
}
