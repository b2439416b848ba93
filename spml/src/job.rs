//! The PEs and their symmetric memory, from the exchange of keys to finalization.

use std::error::Error;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rucx::raw::{
    Endpoint, FdKey, FdServer, MappedRange, ProgressThread, Region, RegionKey, RemoteRegion,
    WakeSocket, Worker,
};
use rucx_ompi::process::{self, ProgressHook};
use rucx_ompi::shmem::{Segment, allgather};
use rucx_params::LinkKind;

use crate::collectives::FlagBarrier;
use crate::direct::{Mapped, Mappings};
use crate::memory::backing::{Backing, Layout, positioned};
use crate::memory::control::{Control, GRANULE};
use crate::memory::sharing::Sharer;
use crate::memory::{executable, heap};
use crate::neighbor::Neighbor;
use crate::rma::Unflushed;
use crate::sleep::Sleepers;
use crate::teams::Teams;
use crate::{Setup, context, progress};

/// A program that calls `shmem_ptr` or uses OpenMP shares up to this much static data at start-up. It
/// then gets pointers and direct access although the owners compute, or have threads at work.
const LARGEST_EARLY_SHARE: usize = 16 << 20;
/// Twice the longest sleep. A chain of PEs that all oversleep takes less than this for each, so the next
/// time round none of them has waited long enough to sleep.
const UNNOTICED_SLEEP_AFTER_PER_PE: Duration = Duration::from_millis(4);
const UNNOTICED_SLEEP_AFTER_AT_MOST: Duration = Duration::from_secs(1);

pub struct Pe {
    pub endpoint: Endpoint,
    /// By segment.
    pub regions: Box<[RemoteRegion]>,
    /// Present for another PE whose memory this one can map.
    pub neighbor: Option<Neighbor>,
    /// The name of its [`WakeSocket`].
    socket: u64,
}

pub struct Job {
    pub worker: Arc<Worker>,
    pub me: usize,
    pub pes: Box<[Pe]>,
    /// This PE's symmetric addresses, the heap's first.
    pub segments: Vec<Range<usize>>,
    /// For each segment but the heap, its position in a backing's static data.
    pub positions: Vec<usize>,
    /// Whether some PE has memory that some other can never map.
    pub uses_frames: bool,
    /// Whether puts to this PE's heap can come by RDMA.
    pub has_rdma: bool,
    pub control: &'static Control,
    /// Present if this PE offers its static data.
    pub sharer: Option<Sharer>,
    /// Present if all PEs are neighbors.
    pub flag_barrier: Option<FlagBarrier>,
    pub unflushed: Unflushed,
    /// Nonblocking accesses that were left with the engine since the last quiet.
    pub detached: AtomicU32,
    /// See `blocking`.
    pub debt: AtomicU32,
    pub wake_socket: Arc<WakeSocket>,
    pub sleepers: Sleepers,
    /// How long a wait stays awake if nobody may wake it.
    pub unnoticed_sleep_after: Duration,
    /// `None` if stalls are not reported.
    pub stall_timeout: Option<Duration>,
    pub teams: Teams,
    /// By PE.
    pub mappings: Box<[Mappings]>,
    /// What those refer to.
    _mapped: Vec<Mapped>,
    regions: Vec<Region>,
    helper: Option<ProgressThread>,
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
struct PeInfo {
    name: u64,
    socket: u64,
    /// Of the file that `ticket` is for.
    layout: Layout,
    ticket: Option<FdKey>,
    keys: Vec<RegionKey>,
    address: Vec<u8>,
}

impl PeInfo {
    fn encode(&self) -> Vec<u8> {
        let Layout {
            heap_len,
            static_len,
        } = self.layout;
        let words = [self.name, self.socket, heap_len as u64, static_len as u64];
        let keys: Vec<_> = self.keys.iter().flat_map(RegionKey::encode).collect();
        [
            words.map(u64::to_le_bytes).as_flattened(),
            &FdKey::encode(self.ticket),
            &[self.keys.len() as u8],
            &keys,
            &self.address,
        ]
        .concat()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (words, rest) = bytes.split_first_chunk::<32>()?;
        let [name, socket, heap_len, static_len] =
            std::array::from_fn(|at| u64::from_le_bytes(words.as_chunks().0[at]));
        let (ticket, rest) = rest.split_first_chunk()?;
        let (&count, rest) = rest.split_first()?;
        let (keys, address) = rest.split_at_checked(usize::from(count) * RegionKey::LEN)?;
        Some(Self {
            name,
            socket,
            layout: Layout {
                heap_len: heap_len as usize,
                static_len: static_len as usize,
            },
            ticket: FdKey::decode(ticket),
            keys: keys
                .chunks(RegionKey::LEN)
                .map(|key| RegionKey::decode(key).ok())
                .collect::<Option<_>>()?,
            address: address.to_vec(),
        })
    }
}

fn open(setup: &Setup, card: &[u8], segments: &[Range<usize>]) -> Result<Pe, Box<dyn Error>> {
    let card = PeInfo::decode(card).ok_or("a PE's keys are malformed: run one rucx release")?;
    let endpoint = setup.worker.endpoint(card.name, || Ok(card.address))?;
    let regions: Box<[_]> = card
        .keys
        .iter()
        .map(|key| setup.worker.open_region(endpoint, key))
        .collect();
    let theirs = regions.iter().map(RemoteRegion::len).skip(1);
    let is_alike = theirs.eq(segments.iter().map(Range::len).skip(1));
    let may_map = card.name != process::name() && setup.worker.maps_regions();
    let claim = |ticket| Neighbor::claim(ticket, card.layout, is_alike);
    let neighbor = card.ticket.filter(|_| may_map).map(claim).transpose();
    if let (Err(cause), 1..) = (&neighbor, setup.config.verbose)
        && cause.kind() != io::ErrorKind::ConnectionRefused
    {
        let pe = process::rank_of(card.name);
        process::warn(format_args!(
            "memory of PE {pe} goes by frames: cannot map it: {cause}"
        ));
    }
    Ok(Pe {
        endpoint,
        regions,
        neighbor: neighbor.ok().flatten(),
        socket: card.socket,
    })
}

/// The PEs whose heaps this one reaches directly, and a digest of that list.
fn mapped_heaps(pes: &[Pe], me: usize) -> (Box<[u32]>, [u8; 8]) {
    let is_mapped = |pe: usize| pes[pe].neighbor.as_ref().is_some_and(Neighbor::offers_heap);
    let mapped = (0..pes.len()).filter(|&pe| pe == me || is_mapped(pe));
    let mapped: Box<_> = mapped.map(|pe| pe as u32).collect();
    let mut hasher = DefaultHasher::new();
    mapped.hash(&mut hasher);
    (mapped, hasher.finish().to_le_bytes())
}

/// Lets peers reach the segments through the engine. Returns whether the heap is open to RDMA too.
/// Static data never is: pinning it would commit all of it, and change what `fork` and `madvise` do.
fn register(setup: &Setup, segments: &[Range<usize>], count: usize) -> (Vec<Region>, bool) {
    let start = |segment: &Range<usize>| std::ptr::with_exposed_provenance_mut(segment.start);
    // SAFETY: static data lives for ever, and the heap until after `disconnect`.
    let window = |segment| unsafe { MappedRange::new(start(segment), Range::len(segment)) };
    let regions = segments.iter().map(window);
    let mut regions: Vec<_> = regions
        .map(|window| setup.worker.register(window))
        .collect();
    let on_host = process::local_peers() + 1;
    let backing = Backing::get().filter(|backing| backing.layout.heap_len > 0);
    if count > 1 && (count > on_host || !setup.config.tls.contains(LinkKind::Shm)) {
        (setup.worker).expose(&mut regions[0], backing.is_some(), on_host);
    }
    let has_rdma = regions[0].is_exposed();
    backing.inspect(|backing| backing.is_heap_pinned.store(has_rdma, Ordering::SeqCst));
    (regions, has_rdma)
}

/// What is mapped at first: all of this PE's own memory, and nothing of any other's.
fn first_mappings(
    pes: &[Pe],
    me: usize,
    segments: &[Range<usize>],
    controls: &[Option<&'static Control>],
) -> Vec<Mapped> {
    let own = controls[me].expect("a PE has its own");
    let [heap, data] = [0, 1].map(|index| segments.get(index).cloned().unwrap_or_default());
    let mapped = pes
        .iter()
        .zip(controls)
        .enumerate()
        .map(|(index, (pe, control))| {
            let granules = match &pe.neighbor {
                Some(neighbor) => neighbor.header.sharing().len(),
                None => usize::from(index == me) * data.len().div_ceil(GRANULE),
            };
            Mapped::new(
                [heap.start, data.start],
                granules,
                control.unwrap_or(own),
                pe.socket,
            )
        });
    let mapped: Vec<_> = mapped.collect();
    for (view, range) in [(&mapped[me].heap, heap), (&mapped[me].data, data)] {
        // SAFETY: that is the memory itself, which outlives the job.
        unsafe {
            view.extend(
                std::ptr::with_exposed_provenance_mut(range.start),
                range.len(),
            )
        };
    }
    let epoch = own.epoch.0.current();
    (mapped[me].stamps.iter()).for_each(|stamp| stamp.store(epoch, Ordering::Relaxed));
    mapped
}

/// # Safety
/// Once, on all `count` PEs together, with the heap and then the results of `executable::static_data`.
pub unsafe fn connect(
    setup: &Setup,
    segments: &[Segment],
    me: usize,
    count: usize,
) -> Result<(), Box<dyn Error>> {
    static UNSHARED_CONTROL: LazyLock<Control> = LazyLock::new(Control::default);
    let gather = |own: &[u8]| {
        // SAFETY: as the caller promises.
        unsafe { allgather(own, count) }
            .map_err(|code| format!("cannot exchange keys: MPI error {code}"))
    };
    let backing = match setup.heap {
        Some(_) => Backing::get(),
        None => setup.create_backing(0),
    };
    let range = |segment: &Segment| segment.start.addr()..segment.start.addr() + segment.len;
    let segments: Vec<_> = segments.iter().map(range).collect();
    let sharer = (backing.filter(|backing| backing.layout.static_len > 0))
        .map(|backing| Sharer::new(backing, setup.config.verbose > 0));
    if let Some(sharer) = &sharer
        && segments[1..].iter().map(Range::len).sum::<usize>() <= LARGEST_EARLY_SHARE
        && executable::needs_early_share()
    {
        sharer.offer(0..usize::MAX, &setup.worker);
    }

    let (regions, has_rdma) = register(setup, &segments, count);
    let wake_socket = Arc::new(WakeSocket::new()?);
    let offered = backing.filter(|_| process::local_peers() > 0 && setup.worker.maps_regions());
    let handout = offered
        .map(|backing| FdServer::new(&backing.file))
        .transpose()?;
    let card = PeInfo {
        name: process::name(),
        socket: wake_socket.name(),
        layout: offered.map(|backing| backing.layout).unwrap_or_default(),
        ticket: handout.as_ref().map(|handout| handout.ticket),
        keys: regions.iter().map(|region| region.key(None)).collect(),
        address: setup.worker.address().to_vec(),
    };
    let pes = gather(&card.encode())?
        .iter()
        .map(|card| open(setup, card, &segments))
        .collect::<Result<Box<[_]>, _>>()?;

    let neighbors = || pes.iter().filter_map(|pe| pe.neighbor.as_ref());
    let are_all_near = neighbors().count() == count - 1;
    let maps_all = are_all_near && neighbors().all(|one| one.offers_heap() && one.offers_statics());
    let heap_len = segments[0].len();
    let (mapped, digest) = mapped_heaps(&pes, me);
    let reports = gather(
        &[
            &[are_all_near.into(), maps_all.into()],
            &digest[..],
            &heap_len.to_le_bytes()[..],
        ]
        .concat(),
    )?;
    drop(handout);
    for (pe, report) in reports.iter().enumerate() {
        let theirs = usize::from_le_bytes(report[10..].try_into()?);
        if theirs != heap_len {
            let [ours, theirs] = [heap_len, theirs].map(heap::user_size);
            return Err(format!("the symmetric heap has {ours} bytes on PE {me} but {theirs} on PE {pe}: give all PEs one size").into());
        }
    }
    // PEs are a shared team only if each has mapped just those. Any other PE is one by itself.
    let is_mutual = (mapped.iter()).all(|&pe| reports[pe as usize][2..10] == digest);
    let sharers = if is_mutual {
        mapped
    } else {
        [me as u32].into()
    };

    let control = backing.map_or(&*UNSHARED_CONTROL, |backing| backing.header.control());
    // SAFETY: the job keeps the neighbors' mappings, and nothing that refers to them outlives it.
    let theirs = |neighbor: &Neighbor| unsafe { &*std::ptr::from_ref(neighbor.header.control()) };
    let mut controls: Vec<_> = pes
        .iter()
        .map(|pe| pe.neighbor.as_ref().map(theirs))
        .collect();
    controls[me] = Some(control);
    let mapped = first_mappings(&pes, me, &segments, &controls);
    // SAFETY: likewise, and the elements do not move with their vector.
    let entry = |mapped| unsafe { &*std::ptr::from_ref(mapped) };
    let has_flags = reports.iter().all(|report| report[0] == 1);
    setup.worker.wake_on(wake_socket.clone());
    let job = Box::new(Job {
        worker: setup.worker.clone(),
        me,
        pes,
        positions: std::iter::once(0)
            .chain(positioned(&segments[1..]).map(|(_, position)| position))
            .collect(),
        segments,
        uses_frames: reports.iter().any(|report| report[1] == 0),
        has_rdma,
        control,
        sharer,
        flag_barrier: has_flags
            .then(|| FlagBarrier::new(controls.into_iter().flatten().collect(), me)),
        unflushed: Unflushed::default(),
        detached: AtomicU32::new(0),
        debt: AtomicU32::new(0),
        wake_socket,
        sleepers: Sleepers::default(),
        unnoticed_sleep_after: (UNNOTICED_SLEEP_AFTER_PER_PE * count as u32)
            .min(UNNOTICED_SLEEP_AFTER_AT_MOST),
        stall_timeout: Some(setup.config.stall_timeout).filter(|timeout| !timeout.is_zero()),
        teams: Teams::new(me, count, sharers),
        mappings: mapped.iter().map(entry).collect(),
        _mapped: mapped,
        regions,
        helper: (count > 1)
            .then(|| setup.worker.start_progress_thread())
            .transpose()?,
        _progress: (count > 1 && !setup.has_pml)
            .then(|| ProgressHook::new(progress::poll_for_host)),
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
/// Only from Open MPI's finalization, after its barrier.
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
