//! The PEs and their symmetric memory, from the exchange of keys to finalization.

use std::error::Error;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};
use std::time::Duration;

use rucx::raw::{
    Endpoint, Handout, Helper, Region, RegionKey, RemoteRegion, SharedMemory, Window, Worker,
};
use rucx_host::process::{self, ProgressHook};
use rucx_host::shmem::{Segment, allgather};
use rucx_params::LinkKind;

use crate::collectives::FlagBarrier;
use crate::direct::{Mapping, Mappings};
use crate::memory::{heap, statics};
use crate::teams::Teams;
use crate::{Setup, blocking, context};

pub struct Pe {
    pub endpoint: Endpoint,
    /// By segment.
    pub regions: Box<[RemoteRegion]>,
}

pub struct Job {
    pub worker: Arc<Worker>,
    pub me: usize,
    pub pes: Box<[Pe]>,
    /// This PE's symmetric addresses, the heap's first.
    pub segments: Vec<Range<usize>>,
    /// Whether any PE reaches any other's memory by frames.
    pub uses_frames: bool,
    /// Present if every PE has mapped every heap.
    pub flag_barrier: Option<FlagBarrier>,
    /// Nonblocking accesses that were left with the engine since the last quiet.
    pub detached: AtomicU32,
    /// See `blocking`.
    pub debt: AtomicU32,
    /// `None` if stalls are not reported.
    pub stall_timeout: Option<Duration>,
    pub teams: Teams,
    /// By PE.
    pub mappings: Box<[Mappings]>,
    regions: Vec<Region>,
    helper: Option<Helper>,
    _progress: Option<ProgressHook>,
}

static JOB: AtomicPtr<Job> = AtomicPtr::new(std::ptr::null_mut());

#[inline(always)]
pub fn running() -> Option<&'static Job> {
    // SAFETY: the value is freed only by `disconnect`, when no entry point runs. The Acquire pairs
    // with the Release store in `connect`.
    unsafe { JOB.load(Ordering::Acquire).as_ref() }
}

#[inline(always)]
pub fn job() -> &'static Job {
    running()
        .unwrap_or_else(|| process::abort_job("an OpenSHMEM call was made after shmem_finalize"))
}

/// What a PE tells the others.
struct Card {
    name: u64,
    keys: Vec<RegionKey>,
    address: Vec<u8>,
}

impl Card {
    fn encode(&self) -> Vec<u8> {
        let keys: Vec<_> = self.keys.iter().flat_map(RegionKey::encode).collect();
        [
            &self.name.to_le_bytes()[..],
            &[self.keys.len() as u8],
            &keys,
            &self.address,
        ]
        .concat()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (name, rest) = bytes.split_first_chunk()?;
        let (&count, rest) = rest.split_first()?;
        let (keys, address) = rest.split_at_checked(usize::from(count) * RegionKey::LEN)?;
        Some(Self {
            name: u64::from_le_bytes(*name),
            keys: keys
                .chunks(RegionKey::LEN)
                .map(|key| RegionKey::decode(key).ok())
                .collect::<Option<_>>()?,
            address: address.to_vec(),
        })
    }
}

/// The shared memory that a segment lies in, if any.
///
/// # Safety
/// As for [`connect`].
unsafe fn shared_memory(
    setup: &Setup,
    index: usize,
    segment: Segment,
    is_offered: bool,
) -> Option<Arc<SharedMemory>> {
    if index == 0 {
        return setup.heap.clone();
    }
    // SAFETY: as the caller promises.
    let shared =
        (is_offered && setup.config.share_static).then(|| unsafe { statics::share(segment) })?;
    if let (Err(reason), 1..) = (&shared, setup.config.verbose) {
        process::warn(format_args!("static data goes by frames: {reason}"));
    }
    shared.ok()
}

fn open(setup: &Setup, card: &[u8]) -> Result<Pe, Box<dyn Error>> {
    let card = Card::decode(card).ok_or("a PE's keys are malformed: run one rucx release")?;
    let endpoint = setup.worker.endpoint(card.name, || Ok(card.address))?;
    let regions: Box<_> = card
        .keys
        .iter()
        .map(|key| setup.worker.open_region(endpoint, key))
        .collect();
    for obstacle in regions
        .iter()
        .filter_map(RemoteRegion::obstacle)
        .filter(|_| setup.config.verbose > 0)
    {
        let pe = process::rank_of(card.name);
        process::warn(format_args!(
            "memory of PE {pe} goes by frames: cannot map it: {obstacle}"
        ));
    }
    Ok(Pe { endpoint, regions })
}

/// The PEs whose heaps this one reaches directly, and a digest of that list.
fn mapped_heaps(pes: &[Pe], me: usize) -> (Box<[u32]>, [u8; 8]) {
    let mapped = (0..pes.len()).filter(|&pe| pe == me || pes[pe].regions[0].is_mapped());
    let mapped: Box<_> = mapped.map(|pe| pe as u32).collect();
    let mut hasher = DefaultHasher::new();
    mapped.hash(&mut hasher);
    (mapped, hasher.finish().to_le_bytes())
}

/// # Safety
/// Once, on all `count` PEs together, with the heap and then the results of `statics::find`.
pub unsafe fn connect(
    setup: &Setup,
    segments: &[Segment],
    me: usize,
    count: usize,
) -> Result<(), Box<dyn Error>> {
    let is_offered = count > 1 && setup.worker.maps_regions();
    let gather = |own: &[u8]| {
        // SAFETY: as the caller promises.
        unsafe { allgather(own, count) }
            .map_err(|code| format!("cannot exchange keys: MPI error {code}"))
    };
    // SAFETY: as the caller promises.
    let share = |(index, &segment)| unsafe { shared_memory(setup, index, segment, is_offered) };
    // All static data moves first, since the thread of a handout would be in its way.
    let memories: Vec<_> = segments.iter().enumerate().map(share).collect();
    let offer = |memory: &Option<Arc<_>>| {
        memory
            .as_deref()
            .filter(|_| is_offered)
            .map(Handout::new)
            .transpose()
    };
    let handouts = memories.iter().map(offer).collect::<Result<Vec<_>, _>>()?;
    let register = |(index, segment): (usize, &Segment)| {
        let extra = if index == 0 && setup.heap.is_some() {
            heap::RESERVED
        } else {
            0
        };
        // SAFETY: static data lives for ever, and the heap until after `disconnect`.
        setup
            .worker
            .register(unsafe { Window::new(segment.start, segment.len + extra) })
    };
    let mut regions: Vec<_> = segments.iter().enumerate().map(register).collect();
    let on_host = process::local_peers() + 1;
    if count > 1 && (count > on_host || !setup.config.tls.contains(LinkKind::Shm)) {
        (regions.iter_mut().zip(&memories))
            .for_each(|(region, memory)| setup.worker.expose(region, memory.is_some(), on_host));
    }
    let card = Card {
        name: process::name(),
        keys: regions
            .iter()
            .zip(&handouts)
            .map(|(region, handout)| region.key(handout.as_ref()))
            .collect(),
        address: setup.worker.address().to_vec(),
    };
    let pes = gather(&card.encode())?
        .iter()
        .map(|card| open(setup, card))
        .collect::<Result<Box<_>, _>>()?;

    let maps_heaps = setup.heap.is_some() && pes.iter().all(|pe| pe.regions[0].is_mapped());
    let maps_all = pes
        .iter()
        .flat_map(|pe| &pe.regions)
        .all(RemoteRegion::is_mapped);
    let heap_len = segments[0].len;
    let (mapped, digest) = mapped_heaps(&pes, me);
    let reports = gather(
        &[
            &[maps_heaps.into(), maps_all.into()],
            &digest[..],
            &heap_len.to_le_bytes()[..],
        ]
        .concat(),
    )?;
    drop(handouts);
    for (pe, report) in reports.iter().enumerate() {
        let theirs = usize::from_le_bytes(report[10..].try_into()?);
        if theirs != heap_len {
            let [ours, theirs] = [heap_len, theirs].map(heap::user_size);
            return Err(format!("the symmetric heap has {ours} bytes on PE {me} but {theirs} on PE {pe}: give all PEs one size").into());
        }
    }
    let uses_frames = reports.iter().any(|report| report[1] == 0);
    // PEs are a shared team only if each has mapped just those. Any other PE is one by itself.
    let is_mutual = (mapped.iter()).all(|&pe| reports[pe as usize][2..10] == digest);
    let sharers = if is_mutual {
        mapped
    } else {
        [me as u32].into()
    };

    let window = |pe: &Pe, index: usize| {
        // SAFETY: the job keeps the regions for as long as the windows.
        let mapped = pe
            .regions
            .get(index)
            .and_then(|region| unsafe { region.window() });
        mapped.unwrap_or(Window::EMPTY)
    };
    let mapping = |pe, index| {
        let (start, len) = segments.get(index).map_or((0, 0), |segment: &Segment| {
            (segment.start.addr(), segment.len)
        });
        Mapping {
            start,
            window: window(pe, index).truncated(len),
        }
    };
    let heaps: Vec<_> = pes.iter().map(|pe| window(pe, 0)).collect();
    let job = Box::new(Job {
        worker: setup.worker.clone(),
        me,
        segments: segments
            .iter()
            .map(|segment| segment.start.addr()..segment.start.addr() + segment.len)
            .collect(),
        uses_frames,
        flag_barrier: reports
            .iter()
            .all(|report| report[0] == 1)
            .then(|| FlagBarrier::new(&heaps, me, heap_len)),
        detached: AtomicU32::new(0),
        debt: AtomicU32::new(0),
        stall_timeout: Some(setup.config.stall_timeout).filter(|timeout| !timeout.is_zero()),
        teams: Teams::new(me, count, sharers),
        mappings: pes
            .iter()
            .map(|pe| [mapping(pe, 0), mapping(pe, 1)])
            .collect(),
        pes,
        regions,
        helper: uses_frames
            .then(|| setup.worker.start_helper())
            .transpose()?,
        _progress: (uses_frames && !setup.has_pml)
            .then(|| ProgressHook::new(blocking::poll_for_host)),
    });
    // Whichever PE is lost, another notices, even if all only wait for their own memory to change.
    job.worker.watch(job.pes[(me + 1) % count].endpoint);
    // SAFETY: `disconnect` destroys all contexts before it drops the job.
    unsafe { context::open_default(job.teams.world(), &job.mappings) };
    // Pairs with the Acquire load in `running`.
    JOB.store(Box::into_raw(job), Ordering::Release);
    Ok(())
}

/// # Safety
/// Only from the host's finalization, after its barrier.
pub unsafe fn disconnect() {
    context::destroy_all();
    let job = JOB.swap(std::ptr::null_mut(), Ordering::Acquire);
    if !job.is_null() {
        // SAFETY: no other thread is in a call, and the pointer came from `connect`.
        let job = unsafe { Box::from_raw(job) };
        drop(job.helper);
        job.regions
            .into_iter()
            .for_each(|region| job.worker.deregister(region));
    }
}
