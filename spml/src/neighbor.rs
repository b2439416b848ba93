//! Another PE on this host, whose memory this one maps as it comes to use it.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rucx::raw::FdKey;
use rustix::io::Errno;
use rustix::mm::{self, MremapFlags};
use rustix::param::page_size;
use rustix::process::{Resource, getrlimit};

use crate::job::Job;
use crate::memory::backing::{Header, Layout, Mapping};
use crate::memory::control::{Sharing, granules};
use crate::memory::{executable, heap};
use crate::stall::Awaited;

/// Under `ulimit -v` all neighbors together get this part of the limit. The rest goes by frames.
const SHARE_OF_LIMIT: u64 = 8;
const SMALLEST_MAPPING: usize = 256 << 10;
/// A refusal may not last. It is questioned after this many accesses, and each time that those double.
const ACCESSES_BEFORE_ASKING_AGAIN: u64 = 256;
/// So that a long obstacle is not followed by as long a wait.
const MOST_ACCESSES_BETWEEN_ASKING: u64 = 32 << 10;
/// How long `shmem_ptr` waits for a PE that makes no OpenSHMEM call.
const POINTER_PATIENCE: Duration = Duration::from_secs(2);

/// The address space that neighbors take.
static MAPPED: AtomicUsize = AtomicUsize::new(0);

/// What a mapping is for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Speed,
    /// Frames cannot stand in for it.
    Pointer,
}

/// The start of a range of a neighbor's file. It grows from a single page, which needs neither a
/// descriptor nor the neighbor.
struct Prefix {
    whole: usize,
    start: AtomicUsize,
    /// 0 while there is only that page.
    len: AtomicUsize,
    /// A length that could not be had.
    too_long: AtomicUsize,
    /// The longest is last. Other threads and the program's pointers may still use the others.
    mappings: Mutex<Vec<Mapping>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Prefix {
    fn new(file: &OwnedFd, range: Range<usize>) -> Result<Self, Errno> {
        let page = Mapping::new(file, range.start..range.start + page_size())?;
        Ok(Self {
            whole: range.len(),
            start: AtomicUsize::new(0),
            len: AtomicUsize::new(0),
            too_long: AtomicUsize::new(usize::MAX),
            mappings: Mutex::new(vec![page]),
        })
    }

    /// Where at least `len` bytes are mapped. `publish` is told of each longer mapping.
    fn cover(
        &self,
        len: usize,
        need: Need,
        publish: impl FnOnce(*mut u8, usize),
    ) -> Option<*mut u8> {
        // Pairs with the Release store below, after which no shorter mapping is seen.
        if len > self.len.load(Acquire) {
            if need == Need::Speed && len >= self.too_long.load(Relaxed) {
                return None;
            }
            let mut mappings = lock(&self.mappings);
            if len > self.len.load(Relaxed) {
                let longest = self.grow(&mut mappings, len, need)?;
                self.start.store(longest.start, Release);
                publish(longest.as_ptr(), longest.len);
                self.len.store(longest.len, Release);
            }
        }
        Some(std::ptr::with_exposed_provenance_mut(
            self.start.load(Acquire),
        ))
    }

    fn grow<'a>(
        &self,
        mappings: &'a mut Vec<Mapping>,
        len: usize,
        need: Need,
    ) -> Option<&'a Mapping> {
        let limit = getrlimit(Resource::As).current;
        let doubled = len.next_power_of_two().max(SMALLEST_MAPPING);
        let longer = limit.map_or(self.whole, |_| doubled.min(self.whole));
        let total = MAPPED.fetch_add(longer, Relaxed) + longer;
        let fits = need == Need::Pointer
            || limit.is_none_or(|limit| total as u64 <= limit / SHARE_OF_LIMIT);
        let (last, is_used) = (mappings.last()?, self.len.load(Relaxed) > 0);
        // From a length of 0 the kernel makes a further mapping of the same pages.
        let moved = if is_used { 0 } else { last.len };
        // SAFETY: it replaces nothing, and moves only a page that nobody uses.
        let remap =
            || unsafe { mm::mremap(last.as_ptr().cast(), moved, longer, MremapFlags::MAYMOVE) };
        let Some(Ok(start)) = fits.then(remap) else {
            MAPPED.fetch_sub(longer, Relaxed);
            self.too_long.fetch_min(len.min(doubled / 2 + 1), Relaxed);
            return None;
        };
        if !is_used {
            std::mem::forget(mappings.pop());
        }
        mappings.push(Mapping {
            start: start.expose_provenance(),
            len: longer,
        });
        mappings.last()
    }
}

/// What `shmem_ptr` has found out about a variable.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Variable {
    /// It is mapped, and stays shared for this epoch.
    Shared(u8),
    /// So many calls in a row have given no pointer.
    Refused(u64),
}

pub struct Neighbor {
    pub header: Header,
    heap: Option<Prefix>,
    statics: Option<Prefix>,
    /// To granules that the neighbor has refused to share. A long one counts once for each granule.
    refused_accesses: AtomicU64,
    /// By position.
    variables: Mutex<HashMap<usize, Variable>>,
    /// Whether `shmem_ptr` has waited for it in vain.
    was_absent: AtomicBool,
}

impl Neighbor {
    /// Its static data is of use only if it is `alike`.
    pub fn claim(ticket: FdKey, layout: Layout, is_alike: bool) -> io::Result<Self> {
        let file = ticket.claim(layout.statics().end)?;
        let prefix = |range: Range<usize>| {
            (!range.is_empty())
                .then(|| Prefix::new(&file, range))
                .transpose()
        };
        Ok(Self {
            header: Header::map(&file, layout)?,
            heap: prefix(layout.heap())?,
            statics: prefix(if is_alike { layout.statics() } else { 0..0 })?,
            refused_accesses: AtomicU64::new(0),
            variables: Mutex::default(),
            was_absent: AtomicBool::new(false),
        })
    }

    pub fn offers_heap(&self) -> bool {
        self.heap.is_some()
    }

    pub fn offers_statics(&self) -> bool {
        self.statics.is_some()
    }

    fn sharing(&self, positions: &Range<usize>) -> &[Sharing] {
        &self.header.sharing()[granules(positions)]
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
            self.header.control().has_requests.store(true, SeqCst);
        }
    }
}

impl Job {
    /// Where this process has mapped a PE's `len` bytes at `offset` of a segment. Without that, the
    /// caller is to use frames.
    #[inline]
    pub fn reach(&self, pe: usize, (index, offset): (usize, usize), len: usize) -> Option<*mut u8> {
        match &self.pes[pe].neighbor {
            Some(neighbor) if index == 0 => {
                self.reach_heap(pe, neighbor, offset..offset + len, Need::Speed)
            }
            Some(neighbor) => {
                let position = self.positions[index] + offset;
                self.reach_statics(pe, neighbor, position..position + len, Need::Speed)
            }
            None => (pe == self.me).then(|| {
                std::ptr::with_exposed_provenance_mut(self.segments[index].start + offset)
            }),
        }
    }

    /// A store would overtake the frames that took its way before. The standard allows that without a
    /// fence, but either path alone keeps the order of one thread's accesses to one word.
    fn settle_frames(&self) {
        if self.unflushed.reaches_neighbors() {
            self.quiet();
        }
    }

    fn reach_heap(
        &self,
        pe: usize,
        neighbor: &Neighbor,
        offsets: Range<usize>,
        need: Need,
    ) -> Option<*mut u8> {
        let (mut has_grown, view) = (false, &self.mappings[pe].heap);
        let base = neighbor
            .heap
            .as_ref()?
            .cover(offsets.end, need, |base, len| {
                // SAFETY: the job keeps the neighbor, and that all its mappings.
                unsafe { view.extend(base, len) };
                has_grown = true;
            })?;
        if has_grown {
            self.settle_frames();
        }
        Some(base.wrapping_add(offsets.start))
    }

    fn reach_statics(
        &self,
        pe: usize,
        neighbor: &Neighbor,
        positions: Range<usize>,
        need: Need,
    ) -> Option<*mut u8> {
        let (prefix, mapped) = (neighbor.statics.as_ref()?, self.mappings[pe]);
        let (stamps, epoch) = (
            &mapped.stamps[granules(&positions)],
            mapped.control.epoch.0.stamp(),
        );
        let sharing = neighbor.sharing(&positions);
        if !sharing.iter().all(Sharing::is_shared) {
            neighbor.note_access(sharing);
            return None;
        }
        // SAFETY: as for the heap. The first segment is at position 0.
        let publish =
            |base, len: usize| unsafe { mapped.data.extend(base, len.min(self.segments[1].len())) };
        let base = prefix.cover(positions.end, need, publish)?;
        if !stamps
            .iter()
            .all(|stamp| Some(stamp.load(Acquire)) == epoch)
        {
            self.settle_frames();
            (stamps.iter()).for_each(|stamp| stamp.store(epoch.unwrap_or(0), Release));
        }
        Some(base.wrapping_add(positions.start))
    }

    /// Where this process has mapped another PE's copy of the object at `address`, or null.
    pub fn pointer(&self, address: *mut u8, pe: i32) -> *mut u8 {
        let find = || {
            let (index, offset) = self.segment_of(address.addr(), 1)?;
            let Some(neighbor) = &self.pe(pe).neighbor else {
                return self.reach(pe as usize, (index, offset), 1);
            };
            let segment = &self.segments[index];
            let found = match index {
                0 => {
                    let end = heap::allocated_end().clamp(address.addr() + 1, segment.end);
                    self.reach_heap(
                        pe as usize,
                        neighbor,
                        offset..end - segment.start,
                        Need::Pointer,
                    )?
                }
                _ => self.point_to_variable(pe as usize, neighbor, index, address.addr())?,
            };
            let has_pointers = &neighbor.header.control().has_pointers;
            if !has_pointers.load(Relaxed) {
                has_pointers.store(true, Relaxed);
            }
            Some(found)
        };
        find().unwrap_or(std::ptr::null_mut())
    }

    fn point_to_variable(
        &self,
        pe: usize,
        neighbor: &Neighbor,
        index: usize,
        address: usize,
    ) -> Option<*mut u8> {
        let (prefix, segment) = (neighbor.statics.as_ref()?, &self.segments[index]);
        let position = |address| self.positions[index] + address - segment.start;
        let variable = executable::variable_at(address, segment);
        let positions = position(variable.start)..position(variable.end);
        let epoch = neighbor.header.control().epoch.0.stamp();
        let known = lock(&neighbor.variables).get(&positions.start).copied();
        if known.is_none() || known != epoch.map(Variable::Shared) {
            let calls = match known {
                Some(Variable::Refused(calls)) => calls + 1,
                _ => 1,
            };
            // Asking waits for the owner, and a program may call before each access. The calls in
            // between count as accesses, and see whether the variable has moved since.
            let may_be_shared = !calls.is_power_of_two() || {
                // Peers that run the same code may ask only after this PE has made its last call.
                (self.sharer.as_ref()).inspect(|sharer| sharer.offer(variable, &self.worker));
                self.ask_for(pe, neighbor, neighbor.sharing(&positions))?
            };
            let is_mapped = may_be_shared
                && (self.reach_statics(pe, neighbor, positions.clone(), Need::Pointer)).is_some();
            let found = match is_mapped {
                true => Variable::Shared(epoch.unwrap_or(0)),
                false => Variable::Refused(calls),
            };
            lock(&neighbor.variables).insert(positions.start, found);
            is_mapped.then_some(())?;
        }
        let start = prefix.start.load(Acquire) + position(address);
        Some(std::ptr::with_exposed_provenance_mut(start))
    }

    /// Whether the neighbor shares all these granules. `None` if it does not answer.
    fn ask_for(&self, pe: usize, neighbor: &Neighbor, sharing: &[Sharing]) -> Option<bool> {
        if sharing.iter().all(Sharing::is_shared) {
            return Some(true);
        }
        sharing.iter().for_each(Sharing::want);
        let is_still_away = neighbor.header.control().has_requests.swap(true, SeqCst);
        if neighbor.was_absent.load(Relaxed) && is_still_away {
            return None;
        }
        self.wake_socket.wake(self.mappings[pe].socket);
        let (mut left, mut since) = (sharing.iter().peekable(), Instant::now());
        self.block_until(
            || Awaited::Operation("shmem_ptr"),
            || {
                if std::iter::from_fn(|| left.next_if(|one| one.is_shared())).count() > 0 {
                    since = Instant::now();
                }
                left.peek().is_none_or(|one| one.is_refused()) || since.elapsed() > POINTER_PATIENCE
            },
        );
        let answer = match left.peek() {
            Some(one) => one.is_refused().then_some(false),
            None => Some(true),
        };
        neighbor.was_absent.store(answer.is_none(), Relaxed);
        answer
    }
}
