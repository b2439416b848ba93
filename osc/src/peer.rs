//! What a window keeps for each member that this process has dealt with.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8};

use parking_lot::Mutex;
use rucx::raw::window::{ChannelId, Control, LockMode, Seat};
use rucx::raw::{Endpoint, MappedRange};

use crate::memory::Mapping;

const CHUNK: usize = 64;

/// Bytes of a target's, and how to reach them by loads and stores if that is possible.
pub struct Region {
    pub len: usize,
    pub mapped: Option<MappedRange>,
}

/// What has been learnt of a dynamic window's regions.
#[derive(Default)]
pub struct KnownRegions {
    /// The target's count at that time.
    pub detachments: u64,
    pub by_start: BTreeMap<usize, Region>,
    /// One for each file that they lie in. None goes, since a thread may be using a region that is forgotten.
    pub mappings: Vec<Mapping>,
}

/// How a target's part of the window is reached.
pub struct Reach {
    pub unit: usize,
    /// All its bytes if they are mapped, and otherwise none.
    pub mapped: MappedRange,
    /// The window surely has so many bytes, and surely no more than the other. Between the two the target decides.
    pub least_len: usize,
    pub most_len: usize,
    /// Present if its lock and the mutex of its accumulates are mapped.
    pub control: Option<Control>,
    pub seat: Option<Seat>,
    pub regions: Mutex<KnownRegions>,
    pub _mappings: [Option<Mapping>; 2],
}

impl Reach {
    /// One that only frames lead to.
    pub fn by_frames(unit: usize, least_len: usize, most_len: usize) -> Self {
        Self {
            unit,
            mapped: MappedRange::EMPTY,
            least_len,
            most_len,
            control: None,
            seat: None,
            regions: Mutex::default(),
            _mappings: [None, None],
        }
    }
}

/// Why this process may access a target.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Permit {
    None,
    /// One thread is getting it, for an epoch that is open to all.
    Pending,
    /// A fence, or the target's post.
    Active,
    /// A lock that the program has said nobody else wants.
    Unchecked,
    /// A lock that the target's engine keeps.
    Requested,
    /// One that this process has taken by loads and stores.
    Shared,
    Exclusive,
}

impl Permit {
    const ALL: [Self; 8] = [
        Self::None,
        Self::Pending,
        Self::Active,
        Self::Unchecked,
        Self::Requested,
        Self::Shared,
        Self::Exclusive,
        Self::None,
    ];

    #[inline(always)]
    pub fn admits(self) -> bool {
        self as u8 >= Self::Active as u8
    }

    #[inline(always)]
    pub fn taken(mode: LockMode) -> Self {
        match mode {
            LockMode::Shared => Self::Shared,
            LockMode::Exclusive => Self::Exclusive,
        }
    }
}

/// A flag that one thread sets and clears, or that threads only set until their epoch ends.
#[derive(Default)]
pub struct Flag(AtomicBool);

impl Flag {
    #[inline(always)]
    pub fn get(&self) -> bool {
        self.0.load(Acquire)
    }

    #[inline(always)]
    pub fn set(&self, value: bool) {
        self.0.store(value, Release);
    }
}

pub struct Peer {
    pub rank: usize,
    pub endpoint: Endpoint,
    pub channel: ChannelId,
    permit: AtomicU8,
    /// Present from the first access or lock on.
    pub reach: OnceLock<Reach>,
    /// Whether it is in the window's list of those that may have accesses incomplete here, and at the target.
    pub is_listed: [Flag; 2],
    /// Whether the target may refuse an access that has been sent since the last fence or completion.
    pub may_refuse: Flag,
    /// Whether it is in the group of the open `MPI_Win_start`, and its post has yet to be taken.
    pub owes_post: Flag,
}

impl Peer {
    pub fn new(rank: usize, endpoint: Endpoint, channel: ChannelId) -> Self {
        let (permit, reach, is_listed, may_refuse, owes_post) = Default::default();
        Self {
            rank,
            endpoint,
            channel,
            permit,
            reach,
            is_listed,
            may_refuse,
            owes_post,
        }
    }

    #[inline(always)]
    pub fn permit(&self) -> Permit {
        // Pairs with the Release store below, so that a thread which finds a lock held sees what it guards.
        Permit::ALL[usize::from(self.permit.load(Acquire)) % Permit::ALL.len()]
    }

    #[inline(always)]
    pub fn set_permit(&self, permit: Permit) {
        self.permit.store(permit as u8, Release);
    }

    /// The way to it, if accesses are admitted.
    #[inline(always)]
    pub fn open(&self) -> Option<&Reach> {
        self.reach
            .get()
            .filter(|_| self.permit.load(Acquire) >= Permit::Active as u8)
    }

    #[inline(always)]
    pub fn is_locked(&self) -> bool {
        self.permit.load(Relaxed) >= Permit::Unchecked as u8
    }
}

type Chunk = [OnceLock<Box<Peer>>; CHUNK];

/// By rank. A member that is never used costs a quarter of a byte.
pub struct Peers(Box<[OnceLock<Box<Chunk>>]>);

impl Peers {
    pub fn new(size: usize) -> Self {
        Self((0..size.div_ceil(CHUNK)).map(|_| OnceLock::new()).collect())
    }

    /// `None` for any number that has not been added.
    #[inline(always)]
    pub fn get(&self, rank: usize) -> Option<&Peer> {
        self.0.get(rank / CHUNK)?.get()?[rank % CHUNK]
            .get()
            .map(Box::as_ref)
    }

    /// Keeps the first, if threads add the same rank.
    pub fn add(&self, peer: Peer) -> &Peer {
        let chunk =
            self.0[peer.rank / CHUNK].get_or_init(|| Box::new([const { OnceLock::new() }; CHUNK]));
        chunk[peer.rank % CHUNK].get_or_init(|| Box::new(peer))
    }
}

impl std::ops::Index<usize> for Peers {
    type Output = Peer;

    #[inline(always)]
    fn index(&self, rank: usize) -> &Peer {
        self.get(rank).expect("it has been added")
    }
}
