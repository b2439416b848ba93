//! A board in a file that the members of a host map.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering, fence};

use memmap2::{Advice, MmapOptions, MmapRaw};

use super::format::{HEADER, Header, INLINE, Memory, PAIR, Place, SLOT, Status, Word};
use crate::datatype::{prefetch, prefetch_to_write};
use crate::memory::WakeSocket;

const LINE: usize = 64;
const SLOTS: usize = 32;
/// Where the headers begin.
const HEADERS: usize = 2 * PAIR;
/// The status and the headers have pages of their own, which their writer touches first.
const CONTROL: usize = (HEADERS + SLOTS * SLOT).next_multiple_of(4096);

/// A load waits for an earlier store at the same place in another page, so the seats' headers are staggered.
#[inline(always)]
fn header_offset(seat: usize, index: usize) -> usize {
    HEADERS + (index + 6 * seat) % SLOTS * SLOT
}

pub struct Mapping {
    _map: MmapRaw,
    base: *mut u8,
    seats: usize,
    capacity: usize,
    socket: Arc<WakeSocket>,
}

// SAFETY: the pointer is the mapping's, which belongs to no thread.
unsafe impl Send for Mapping {}

impl Mapping {
    pub fn file_len(seats: usize, capacity: usize) -> usize {
        seats * (CONTROL + capacity)
    }

    /// The file has at least [`Mapping::file_len`] bytes, which were zero at first, and cannot shrink.
    pub fn new(
        file: impl AsFd,
        seats: usize,
        capacity: usize,
        seat: usize,
        socket: Arc<WakeSocket>,
    ) -> io::Result<Self> {
        assert!(capacity.is_power_of_two());
        let map = MmapOptions::new()
            .len(Self::file_len(seats, capacity))
            .map_raw(&file.as_fd())?;
        // A forked child has no business in its parent's collectives.
        map.advise(Advice::DontFork)?;
        let mapping = Self {
            base: map.as_mut_ptr(),
            _map: map,
            seats,
            capacity,
            socket,
        };
        (mapping.status(seat, Status::Socket)).store(mapping.socket.name(), Ordering::Relaxed);
        Ok(mapping)
    }

    #[inline(always)]
    fn at(&self, seat: usize, offset: usize) -> *mut u8 {
        assert!(seat < self.seats);
        self.base
            .wrapping_add(seat * (CONTROL + self.capacity) + offset)
    }

    #[inline(always)]
    fn word(&self, seat: usize, offset: usize) -> &AtomicU64 {
        // SAFETY: the callers' offsets are aligned and lie in the seat's control pages, and every process uses
        // those words atomically.
        unsafe { AtomicU64::from_ptr(self.at(seat, offset).cast()) }
    }

    /// For a member that polls a header: the further lines of a short post then cross together with the first.
    #[inline(always)]
    pub fn fetch_inline(&self, seat: usize, index: usize, len: usize) {
        if len <= INLINE {
            let header = self.at(seat, header_offset(seat, index));
            (LINE..HEADER + len)
                .step_by(LINE)
                .for_each(|offset| prefetch(header.wrapping_add(offset)));
        }
    }

    /// Takes a header's line back from its last readers, so that the post will not have to wait for it.
    #[inline(always)]
    pub fn claim(&self, seat: usize, index: usize) {
        prefetch_to_write(self.at(seat, header_offset(seat, index)));
    }

    /// The start of a post of `len` bytes.
    #[inline(always)]
    pub fn address(&self, seat: usize, place: Place, len: usize) -> *mut u8 {
        match place {
            Place::Header(index) => self.at(seat, header_offset(seat, index) + HEADER),
            Place::Ring(offset) => {
                assert!(offset + len <= self.capacity, "a post leaves the board");
                self.at(seat, CONTROL + offset)
            }
        }
    }
}

impl Memory for Mapping {
    type Word = AtomicU64;

    const SLOTS: usize = SLOTS;

    #[inline(always)]
    fn seats(&self) -> usize {
        self.seats
    }

    #[inline(always)]
    fn capacity(&self) -> usize {
        self.capacity
    }

    #[inline(always)]
    fn status(&self, seat: usize, word: Status) -> &AtomicU64 {
        self.word(seat, word as usize * size_of::<u64>())
    }

    #[inline(always)]
    fn header(&self, seat: usize, index: usize, word: Header) -> &AtomicU64 {
        self.word(
            seat,
            header_offset(seat, index) + word as usize * size_of::<u64>(),
        )
    }

    fn wake(&self, seat: usize) {
        self.socket
            .wake(self.status(seat, Status::Socket).load(Ordering::Relaxed));
    }
}

impl Word for AtomicU64 {
    #[inline(always)]
    fn load(&self, order: Ordering) -> u64 {
        AtomicU64::load(self, order)
    }

    #[inline(always)]
    fn store(&self, value: u64, order: Ordering) {
        AtomicU64::store(self, value, order);
    }

    fn fetch_or(&self, bits: u64, order: Ordering) {
        AtomicU64::fetch_or(self, bits, order);
    }

    fn take(&self) -> u64 {
        self.swap(0, Ordering::Relaxed)
    }

    fn fence(order: Ordering) {
        fence(order);
    }
}
