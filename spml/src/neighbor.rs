//! Another PE on this host, whose memory this one maps as it comes to use it.

use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::param::page_size;
use rustix::process::{Resource, getrlimit};

use crate::memory::backing::{Header, Layout, Mapping};
use crate::memory::control::{Control, Sharing, granules};

/// Under `ulimit -v` all neighbors together get this part of the limit. The rest goes by frames.
const SHARE_OF_LIMIT: u64 = 8;
const SMALLEST_MAPPING: usize = 256 << 10;
/// A refusal may not last. It is questioned after this many accesses, and each time that those double.
const ACCESSES_BEFORE_ASKING_AGAIN: u64 = 256;
/// So that a long obstacle is not followed by as long a wait.
const MOST_ACCESSES_BETWEEN_ASKING: u64 = 32 << 10;

/// The address space that neighbors take.
static MAPPED: AtomicUsize = AtomicUsize::new(0);

/// What a mapping is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Speed,
    /// Frames cannot stand in for it.
    Pointer,
}

/// The start of a range of a neighbor's file. It grows from a single page, which needs neither a
/// descriptor nor the neighbor.
struct Prefix {
    whole: usize,
    start: AtomicPtr<u8>,
    /// 0 while there is only that page.
    len: AtomicUsize,
    /// A length that could not be had.
    too_long: AtomicUsize,
    /// The longest is last. Other threads and the program's pointers may still use the others.
    mappings: Mutex<Vec<Mapping>>,
}

impl Prefix {
    fn new(file: &OwnedFd, range: Range<usize>) -> Result<Self, Errno> {
        let page = Mapping::new(file, range.start..range.start + page_size())?;
        Ok(Self {
            whole: range.len(),
            start: AtomicPtr::default(),
            len: AtomicUsize::new(0),
            too_long: AtomicUsize::new(usize::MAX),
            mappings: Mutex::new(vec![page]),
        })
    }

    /// Where these bytes are mapped. `publish` is told of each longer mapping.
    fn cover(
        &self,
        Range { start, end: len }: Range<usize>,
        need: Need,
        publish: impl FnOnce(*mut u8, usize),
    ) -> Option<*mut u8> {
        // Pairs with the Release store below, after which no shorter mapping is seen.
        if len > self.len.load(Acquire) {
            if need == Need::Speed && len >= self.too_long.load(Relaxed) {
                return None;
            }
            let mut mappings = self.mappings.lock();
            if len > self.len.load(Relaxed) {
                let (base, longest) = self.grow(&mut mappings, len, need)?;
                self.start.store(base, Release);
                publish(base, longest);
                self.len.store(longest, Release);
            }
        }
        Some(self.start.load(Acquire).wrapping_add(start))
    }

    fn grow(
        &self,
        mappings: &mut Vec<Mapping>,
        len: usize,
        need: Need,
    ) -> Option<(*mut u8, usize)> {
        let limit = getrlimit(Resource::As).current;
        let doubled = len.next_power_of_two().max(SMALLEST_MAPPING);
        let longer = limit.map_or(self.whole, |_| doubled.min(self.whole));
        let total = MAPPED.fetch_add(longer, Relaxed) + longer;
        let fits = need == Need::Pointer
            || limit.is_none_or(|limit| total as u64 <= limit / SHARE_OF_LIMIT);
        let last = mappings.last_mut()?;
        // Nobody has used the first page, so that alone may move.
        let remap = || match self.len.load(Relaxed) {
            0 => last.resize(longer).map(|()| None),
            _ => last.duplicate(longer).map(Some),
        };
        let Some(Ok(further)) = fits.then(remap) else {
            MAPPED.fetch_sub(longer, Relaxed);
            self.too_long.fetch_min(len.min(doubled / 2 + 1), Relaxed);
            return None;
        };
        mappings.extend(further);
        Some((mappings.last()?.as_ptr(), longer))
    }
}

pub struct Neighbor {
    header: Header,
    heap: Option<Prefix>,
    statics: Option<Prefix>,
    /// To granules that the neighbor has refused to share. A long one counts once for each granule.
    refused_accesses: AtomicU64,
}

impl Neighbor {
    /// Its static data is of use only if it is `alike`.
    pub fn new(file: &OwnedFd, layout: Layout, is_alike: bool) -> io::Result<Self> {
        let prefix = |range: Range<usize>| {
            let prefix = (!range.is_empty()).then(|| Prefix::new(file, range));
            prefix.transpose()
        };
        Ok(Self {
            header: Header::map(file, layout)?,
            heap: prefix(layout.heap())?,
            statics: prefix(if is_alike { layout.statics() } else { 0..0 })?,
            refused_accesses: AtomicU64::new(0),
        })
    }

    pub fn offers_heap(&self) -> bool {
        self.heap.is_some()
    }

    pub fn offers_statics(&self) -> bool {
        self.statics.is_some()
    }

    pub fn control(&self) -> &Control {
        self.header.control()
    }

    /// How many granules of static data it has.
    pub fn granules(&self) -> usize {
        self.header.sharing().len()
    }

    pub fn sharing(&self, positions: &Range<usize>) -> &[Sharing] {
        &self.header.sharing()[granules(positions)]
    }

    /// Where these bytes of its heap are mapped. `publish` is told of each longer mapping of the heap,
    /// which stays for as long as the neighbor.
    pub fn map_heap(
        &self,
        offsets: Range<usize>,
        need: Need,
        publish: impl FnOnce(*mut u8, usize),
    ) -> Option<*mut u8> {
        self.heap.as_ref()?.cover(offsets, need, publish)
    }

    /// As [`Neighbor::map_heap`], for static data. Granules that it does not share are noted as accessed.
    pub fn map_statics(
        &self,
        positions: Range<usize>,
        need: Need,
        publish: impl FnOnce(*mut u8, usize),
    ) -> Option<*mut u8> {
        let prefix = self.statics.as_ref()?;
        let sharing = self.sharing(&positions);
        if !sharing.iter().all(Sharing::is_shared) {
            self.note_access(sharing);
            return None;
        }
        prefix.cover(positions, need, publish)
    }

    /// Notes an access by frames to these granules. The frames wake the neighbor.
    fn note_access(&self, sharing: &[Sharing]) {
        let mut is_wanted = sharing.iter().fold(false, |any, one| one.touch() | any);
        if sharing.iter().any(Sharing::is_refused) {
            let count = sharing.len() as u64;
            let before = self.refused_accesses.fetch_add(count, Relaxed);
            let interval = ((before + 1).next_power_of_two())
                .clamp(ACCESSES_BEFORE_ASKING_AGAIN, MOST_ACCESSES_BETWEEN_ASKING);
            if before % interval + count >= interval {
                // What kept these granules has most likely kept the others.
                (self.header.sharing().iter()).for_each(Sharing::want_if_refused);
                is_wanted = true;
            }
        }
        if is_wanted {
            self.control().has_requests.store(true, SeqCst);
        }
    }
}
