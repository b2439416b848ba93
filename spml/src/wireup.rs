//! How the PEs meet: they exchange their regions, and then tell each other what they have mapped.

use std::error::Error;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::os::fd::AsFd;
use std::sync::Arc;

use rucx::raw::{MappedRange, RemoteRegion, Scope};
use rucx_ompi::{process, shmem};
use rucx_params::{Config, LinkKind};
use rucx_runtime::regions::{Contribution, LocalRegion, Registered, exchange_regions};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::memory::backing::{Backing, Layout};
use crate::memory::heap;
use crate::memory::pages::pointer;
use crate::memory::segments::{HEAP, Segments};
use crate::neighbor::Neighbor;
use crate::pes::{Locality, Pe, Pes};

/// What a PE tells the others along with its keys.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct PeInfo {
    /// The name of its [`WakeSocket`](rucx::raw::WakeSocket).
    socket: u64,
    /// Of its file.
    layout: Layout,
}

/// What a PE tells the others once it has mapped what it can.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Reach {
    heap_len: usize,
    /// A digest of the list of PEs whose heaps it reaches directly.
    heaps: u64,
    /// The other PEs that are its neighbors.
    neighbors: u32,
    /// Those of them that offer all their memory.
    whole_neighbors: u32,
}

/// How the PEs reach each other.
pub struct Topology {
    /// Whether every PE maps every other's control words.
    pub are_all_neighbors: bool,
    /// Whether some PE has memory that some other can never map.
    pub uses_frames: bool,
    /// Whether puts to this PE's heap can come by RDMA.
    pub has_rdma: bool,
    /// The members of `SHMEM_TEAM_SHARED`, in ascending order.
    pub shared_team: Box<[u32]>,
}

/// # Safety
/// All `count` PEs call this together, while the SPML runs. The segments must be this PE's symmetric
/// memory for as long as the results are used.
pub unsafe fn connect(
    config: &Config,
    scope: &Arc<Scope>,
    backing: Option<&Backing>,
    segments: Segments,
    socket: u64,
    me: usize,
    count: usize,
) -> Result<(Pes, Registered, Topology), Box<dyn Error>> {
    let allgather = |own: &[u8]| {
        // SAFETY: as the caller promises.
        unsafe { shmem::allgather(own, count) }
            .map_err(|code| format!("cannot exchange keys: MPI error {code}"))
    };
    let layout = backing.map(Backing::layout).unwrap_or_default();
    let uses_network =
        count > process::local_peers() + 1 || count > 1 && !config.tls.contains(LinkKind::Shm);
    // Pinning static data would commit all of it, and change what `fork` and `madvise` do.
    let region = |(segment, range): (usize, &Range<usize>)| LocalRegion {
        // SAFETY: as the caller promises.
        range: unsafe { MappedRange::new(pointer(range.start), range.len()) },
        wants_rdma: segment == HEAP && uses_network,
        is_shared: segment == HEAP && layout.heap_len > 0,
    };
    let regions: Vec<_> = segments.ranges().iter().enumerate().map(region).collect();
    let own = Contribution {
        regions: &regions,
        file: backing.map(|backing| (backing.file().as_fd(), layout.statics().end)),
        info: PeInfo { socket, layout },
    };
    let map = |file, info: &PeInfo, regions: &[RemoteRegion]| {
        let theirs = regions.iter().map(RemoteRegion::len).skip(1);
        let is_alike = theirs.eq(segments.statics().iter().map(Range::len));
        Neighbor::new(&file, info.layout, is_alike)
    };
    let (mut registered, members) = exchange_regions(scope, allgather, own, map)?;
    let has_rdma = registered.has_rdma();
    (backing.filter(|_| has_rdma)).inspect(|backing| backing.note_pinned_heap());

    let all = members.into_iter().zip(0..).map(|(member, pe)| {
        let locality = match member.mapping {
            _ if pe as usize == me => Locality::Own,
            Some(Ok(neighbor)) => Locality::Neighbor(neighbor),
            Some(Err(cause)) if config.verbose > 0 => {
                process::warn(format_args!(
                    "memory of PE {pe} goes by frames: cannot map it: {cause}"
                ));
                Locality::Remote
            }
            _ => Locality::Remote,
        };
        let (endpoint, socket) = (member.endpoint, member.info.socket);
        // SAFETY: as the caller promises.
        Arc::new(unsafe { Pe::new(pe, endpoint, member.regions, locality, socket, &segments) })
    });
    let pes = Pes::new(me, all.collect(), segments);
    let topology = compare(&pes, has_rdma, allgather)?;
    registered.withdraw_file();
    Ok((pes, registered, topology))
}

/// Fails unless all heaps have one size.
fn compare(
    pes: &Pes,
    has_rdma: bool,
    allgather: impl FnOnce(&[u8]) -> Result<Vec<Vec<u8>>, String>,
) -> Result<Topology, Box<dyn Error>> {
    let (me, count) = (pes.me() as u32, pes.count() as u32);
    let neighbor = |pe: u32| pes.get(pe as i32).neighbor();
    let has_heap = |&pe: &u32| pe == me || neighbor(pe).is_some_and(Neighbor::offers_heap);
    let heaps: Box<_> = (0..count).filter(has_heap).collect();
    let neighbors = || (0..count).filter_map(neighbor);
    let is_whole = |neighbor: &&Neighbor| neighbor.offers_heap() && neighbor.offers_statics();
    let own = Reach {
        heap_len: pes.segments().ranges()[HEAP].len(),
        heaps: BuildHasherDefault::<DefaultHasher>::default().hash_one(&heaps),
        neighbors: neighbors().count() as u32,
        whole_neighbors: neighbors().filter(is_whole).count() as u32,
    };
    let parse = |bytes: Vec<u8>| Reach::read_from_bytes(&bytes).ok();
    let all: Option<Vec<_>> = allgather(own.as_bytes())?.into_iter().map(parse).collect();
    let all = all.ok_or("a PE's keys are malformed: run one rucx release")?;
    if let Some(pe) = all.iter().position(|other| other.heap_len != own.heap_len) {
        let [ours, theirs] = [own.heap_len, all[pe].heap_len].map(heap::user_size);
        return Err(format!("the symmetric heap has {ours} bytes on PE {me} but {theirs} on PE {pe}: give all PEs one size").into());
    }
    // PEs are a shared team only if each has mapped just those. Any other PE is one by itself.
    let is_mutual = heaps.iter().all(|&pe| all[pe as usize].heaps == own.heaps);
    Ok(Topology {
        are_all_neighbors: all.iter().all(|other| other.neighbors == count - 1),
        uses_frames: all.iter().any(|other| other.whole_neighbors < count - 1),
        has_rdma,
        shared_team: if is_mutual { heaps } else { [me].into() },
    })
}
