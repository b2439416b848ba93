//! How the members of a group come to reach each other's memory.

use std::error::Error;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

use rucx::raw::{Endpoint, FdKey, MappedRange, Region, RegionKey, RemoteRegion, Scope, SharedFd};
use rucx_ompi::process;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Memory that this process opens to the group.
pub struct LocalRegion {
    pub range: MappedRange,
    /// Whether adapters are to reach it too, which pins its pages.
    pub wants_rdma: bool,
    /// Whether it lies in a shared mapping.
    pub is_shared: bool,
}

/// What this process brings to an exchange.
pub struct Contribution<'a, I> {
    pub regions: &'a [LocalRegion],
    /// A sealed file with that many bytes, which the members on this host may map.
    pub file: Option<(BorrowedFd<'a>, usize)>,
    /// Whatever else the members need to know.
    pub info: I,
}

/// What this process has of one member.
pub struct Member<I, M> {
    pub endpoint: Endpoint,
    pub regions: Box<[RemoteRegion]>,
    pub info: I,
    /// What was made of its file. `None` for this process, and for one that is elsewhere or has none.
    pub mapping: Option<io::Result<M>>,
}

/// While it lives, the members can access this process's regions.
pub struct Registered {
    regions: Vec<Region>,
    file: Option<SharedFd>,
}

impl Registered {
    /// Whether accesses can come by RDMA.
    pub fn has_rdma(&self) -> bool {
        self.regions.iter().any(Region::is_pinned)
    }

    /// For when all members are known to have finished the exchange.
    pub fn withdraw_file(&mut self) {
        self.file = None;
    }
}

/// This process's side of an exchange, and the members by rank.
pub type Exchanged<I, M> = (Registered, Vec<Member<I, M>>);

/// A member's record starts with this. Its info, its regions' keys and its address follow.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    name: u64,
    regions: u64,
    file_len: u64,
    file: FdKey,
}

/// Registers this process's regions, and opens in `scope` those of all members, which call this
/// together. `allgather` gives each member's bytes, by rank.
///
/// `map` gets one member's file at a time, so a large group takes few descriptors. It decides how
/// much to map, and when.
pub fn exchange_regions<I: FromBytes + IntoBytes + Immutable, M>(
    scope: &Arc<Scope>,
    allgather: impl FnOnce(&[u8]) -> Result<Vec<Vec<u8>>, String>,
    own: Contribution<I>,
    map: impl Fn(OwnedFd, &I, &[RemoteRegion]) -> io::Result<M>,
) -> Result<Exchanged<I, M>, Box<dyn Error>> {
    let worker = scope.worker();
    let on_host = process::local_peers() + 1;
    let register = |local: &LocalRegion| {
        let mut region = Region::register(worker, local.range);
        if local.wants_rdma {
            region.pin(local.is_shared, on_host);
        }
        region
    };
    let file = own.file.filter(|_| on_host > 1 && worker.maps_regions());
    let registered = Registered {
        file: file.map(|(file, _)| worker.share(file)).transpose()?,
        regions: own.regions.iter().map(register).collect(),
    };
    let header = Header {
        name: process::name(),
        regions: own.regions.len() as u64,
        file_len: file.map_or(0, |(_, len)| len as u64),
        file: (registered.file.as_ref().map(SharedFd::key)).unwrap_or_default(),
    };
    let keys = (registered.regions.iter()).map(|region| region.key(None));
    let keys: Vec<_> = keys.collect();
    let record = [
        header.as_bytes(),
        own.info.as_bytes(),
        keys.as_bytes(),
        worker.address(),
    ]
    .concat();

    let open = |record: Vec<u8>| -> Result<_, Box<dyn Error>> {
        let (header, info, keys, address) =
            parse::<I>(&record).ok_or("a process's keys are malformed: run one rucx release")?;
        let endpoint = worker.endpoint(header.name, || Ok(address.to_vec()))?;
        let open = |key| RemoteRegion::open(scope, endpoint, key);
        let regions: Box<[_]> = keys.iter().map(open).collect();
        let may_map = header.name != process::name() && worker.maps_regions();
        let file = Some(header.file).filter(|file| may_map && file.is_some());
        let mapping = match file.map(|file| file.claim(header.file_len as usize)) {
            Some(Err(cause)) if cause.kind() == io::ErrorKind::ConnectionRefused => None,
            file => file.map(|file| map(file?, &info, &regions)),
        };
        Ok(Member {
            endpoint,
            regions,
            info,
            mapping,
        })
    };
    let members = allgather(&record)?.into_iter().map(open);
    Ok((registered, members.collect::<Result<_, _>>()?))
}

fn parse<I: FromBytes>(record: &[u8]) -> Option<(Header, I, &[RegionKey], &[u8])> {
    let (header, rest) = Header::read_from_prefix(record).ok()?;
    let (info, rest) = I::read_from_prefix(rest).ok()?;
    let (keys, address) =
        <[RegionKey]>::ref_from_prefix_with_elems(rest, header.regions as usize).ok()?;
    Some((header, info, keys, address))
}
