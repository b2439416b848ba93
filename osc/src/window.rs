//! What a process keeps for one window.

use std::ffi::c_int;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};

use rucx::raw::collective::Sequence;
use rucx::raw::window::{self as engine, Control};
use rucx::raw::{MappedRange, ModeLock};
use rucx_ompi::CommHold;
use rucx_ompi::osc::{ERR_RANK, Flavor, Module, Win};
use rucx_ompi::pml::SUCCESS;
use rucx_runtime::Timer;
use rucx_runtime::mpi::{Awaited, Needs, WindowWait, name_of_rank};
use rucx_runtime::{Group, Runtime};

use crate::epochs::Epochs;
use crate::fault::{Fault, Outcome};
use crate::memory::{Allocation, Mapping};
use crate::peer::{Peer, Peers};
use crate::service::Service;

/// What all members have agreed on.
pub struct Terms {
    /// The least and the most bytes that one of them has.
    pub lens: RangeInclusive<usize>,
    /// Present if all have the same.
    pub unit: Option<usize>,
    /// Whether some part may be mapped by a peer, and whether every part may by all.
    pub has_mappable: bool,
    pub is_all_mappable: bool,
}

/// The one block that holds all parts of a shared window.
pub struct SharedBlock {
    pub base: *mut u8,
    /// The offset, length and unit of each rank's part.
    pub parts: Box<[(usize, usize, usize)]>,
    pub is_contiguous: bool,
}

impl SharedBlock {
    /// An empty part has an address only where its neighbours' follow from that, as under Open MPI and MPICH.
    pub fn start_of(&self, rank: usize) -> *mut u8 {
        match self.parts[rank] {
            (_, 0, _) if !self.is_contiguous => std::ptr::null_mut(),
            (offset, ..) => self.base.wrapping_add(offset),
        }
    }
}

/// The memory of this process's part.
pub struct Part {
    /// Empty for a dynamic window.
    pub range: MappedRange,
    pub control: Control,
    pub shared: Option<SharedBlock>,
    /// What those lie in, unless it is the program's.
    pub _allocations: [Option<Allocation>; 2],
    pub _mapping: Option<Mapping>,
}

/// Its fields are dropped in their order: the engine lets go before the memory goes, and the barrier before
/// the communicator.
#[repr(C)]
pub struct Window {
    pub module: Module,
    pub peers: Peers,
    pub counts_accesses: bool,
    pub has_threads: bool,
    /// Whether a mapped access may have stored since the last flush.
    pub has_stored: AtomicBool,
    /// How many threads wait for a lock of this window before they take their next.
    pub confirmations: AtomicU32,
    /// How many further calls need no poll.
    pub calls_until_poll: AtomicU32,
    pub flavor: Flavor,
    pub terms: Terms,
    pub engine: engine::Window,
    /// No lock of it is held while waiting.
    pub epochs: ModeLock<Epochs>,
    pub part: Part,
    /// Which of its communicator's sequences the barrier is.
    pub number: u32,
    pub barrier: OnceLock<Box<Sequence>>,
    pub group: &'static Group<'static>,
    pub handle: Win<'static>,
    pub _comm: Option<CommHold>,
    pub service: Arc<Service>,
}

impl Window {
    /// # Safety
    /// The window's module is this component's, and the result is not used once that is freed.
    #[inline(always)]
    pub unsafe fn of<'call>(win: Win<'call>) -> &'call Self {
        // SAFETY: as the caller promises, and the module comes first.
        unsafe { &*win.module().cast() }
    }

    #[inline(always)]
    pub fn runtime(&self) -> &Runtime {
        &self.service
    }

    /// What messages call it.
    pub fn name(&self) -> String {
        match self.handle.name() {
            name if name.is_empty() => format!(
                "a window on {}",
                self.runtime().directory().lock().comm(self.group.context())
            ),
            name => format!("window {name:?}"),
        }
    }

    pub fn name_of_rank(&self, rank: usize) -> String {
        name_of_rank(rank as u32, self.group.comm().peer_name(rank))
    }

    /// MPI's code for a call's end.
    #[inline(always)]
    pub fn code_of(&self, outcome: Outcome) -> c_int {
        outcome.map_or_else(|fault| self.report(fault), |()| SUCCESS)
    }

    #[cold]
    #[inline(never)]
    fn report(&self, fault: Fault) -> c_int {
        fault.report(self.runtime(), &self.name())
    }

    #[inline(always)]
    pub fn peer(&self, rank: c_int) -> Outcome<&Peer> {
        self.peers
            .get(rank as usize)
            .map_or_else(|| self.add_peer(rank), Ok)
    }

    #[cold]
    fn add_peer(&self, rank: c_int) -> Outcome<&Peer> {
        let rank = self.checked_rank(rank)?;
        let endpoint = self.group.endpoint(self.runtime(), rank)?;
        Ok(self
            .peers
            .add(Peer::new(rank, endpoint, self.engine.channel(endpoint))))
    }

    pub fn checked_rank(&self, rank: c_int) -> Outcome<usize> {
        let size = self.group.size();
        (usize::try_from(rank).ok().filter(|&rank| rank < size)).ok_or_else(|| {
            Fault::mistake(
                ERR_RANK,
                format_args!("there is no rank {rank} among its {size}"),
            )
        })
    }

    /// Makes progress until `result` has one, which a frame or another thread brings about. `what` is for
    /// the report of a stall, and is followed by the peer's name.
    #[inline(always)]
    pub fn wait_for<R>(
        &self,
        peer: &Peer,
        what: &'static str,
        result: impl FnMut() -> Option<R>,
    ) -> R {
        let (explain, _timer) = (|| self.explain(peer, what), Timer::begin(&"an MPI call"));
        self.runtime()
            .wait_in_mpi((), Needs::Engine, || Awaited::Window(&explain), result)
    }

    pub fn explain(&self, peer: &Peer, what: &str) -> WindowWait {
        let holder = self.engine.blocker(peer.channel);
        let mut text = format!("{what} {} in {}", self.name_of_rank(peer.rank), self.name());
        if let Some(rank) = holder.and_then(|name| self.group.rank_of(name)) {
            text += &format!("; {} holds the lock", self.name_of_rank(rank));
        }
        let peers = holder
            .into_iter()
            .chain([self.group.comm().peer_name(peer.rank)])
            .collect();
        WindowWait {
            text,
            peers,
            barrier: None,
        }
    }
}
