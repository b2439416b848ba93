//! `shmem_ptr`. Frames cannot stand in for a pointer, so static data is asked for and awaited.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::memory::control::Sharing;
use crate::memory::pages::pointer;
use crate::memory::segments::{HEAP, Place};
use crate::memory::{executable, heap};
use crate::neighbor::{Need, Neighbor};
use crate::pes::Pe;
use crate::progress::Progress;
use crate::rma::Rma;
use crate::stall::Operation;

/// How long it waits for a PE that makes no OpenSHMEM call.
const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
enum Variable {
    /// It is mapped at that address, and stays shared for that epoch.
    Shared { epoch: u8, start: usize },
    /// So many calls in a row have given no pointer.
    Refused(u64),
}

/// What earlier calls have found out about one PE.
#[derive(Default)]
struct Owner {
    /// By this PE's address of each.
    variables: Mutex<HashMap<usize, Variable>>,
    /// Whether a call has waited for it in vain.
    was_absent: AtomicBool,
}

pub struct Pointers(Box<[Owner]>);

impl Pointers {
    pub fn new(pes: usize) -> Self {
        Self((0..pes).map(|_| Owner::default()).collect())
    }

    /// Where this process has mapped a PE's copy of the object at `address`.
    pub fn find(&self, rma: &Rma, address: usize, pe: i32) -> Option<*mut u8> {
        let segments = rma.pes().segments();
        let place = segments.find(address, 1)?;
        let (target, owner) = (rma.pes().get(pe), &self.0[pe as usize]);
        let Some(neighbor) = target.neighbor() else {
            return rma.reach(target, place, 1, Need::Pointer);
        };
        let found = match place.segment {
            HEAP => {
                let end = heap::allocated_end().clamp(address + 1, segments.ranges()[HEAP].end);
                rma.reach(target, place, end - address, Need::Pointer)?
            }
            _ => owner.find_variable(rma, target, neighbor, place)?,
        };
        let has_pointers = &neighbor.control().has_pointers;
        if !has_pointers.load(Relaxed) {
            has_pointers.store(true, Relaxed);
        }
        Some(found)
    }
}

impl Owner {
    fn find_variable(
        &self,
        rma: &Rma,
        pe: &Pe,
        neighbor: &Neighbor,
        place: Place,
    ) -> Option<*mut u8> {
        neighbor.offers_statics().then_some(())?;
        let segments = rma.pes().segments();
        let (address, segment) = (segments.address(place), &segments.ranges()[place.segment]);
        let variable = executable::variable_at(address, segment);
        let within = address - variable.start;
        let current = neighbor.control().epoch.0.stamp();
        let calls = match self.variables.lock().get(&variable.start) {
            Some(&Variable::Shared { epoch, start }) if Some(epoch) == current => {
                return Some(pointer(start + within));
            }
            Some(Variable::Refused(calls)) => calls + 1,
            _ => 1,
        };
        let offset = place.offset - within;
        let first = Place { offset, ..place };
        // Asking waits for the owner, and a program may call before each access. The calls in
        // between count as accesses, and see whether the variable has moved since.
        let may_be_shared = !calls.is_power_of_two() || {
            // Peers that run the same code may ask only after this PE has made its last call.
            rma.progress().offer_static_data(variable.clone());
            let position = segments.position(first);
            let sharing = neighbor.sharing(&(position..position + variable.len()));
            self.ask_for(rma.progress(), pe, sharing)?
        };
        let reach = || rma.reach(pe, first, variable.len(), Need::Pointer);
        let start = may_be_shared.then(reach).flatten();
        let found = start.map_or(Variable::Refused(calls), |start| Variable::Shared {
            epoch: current.unwrap_or(0),
            start: start.expose_provenance(),
        });
        self.variables.lock().insert(variable.start, found);
        start.map(|start| start.wrapping_add(within))
    }

    /// Whether the PE shares all these granules. `None` if it does not answer.
    fn ask_for(&self, progress: &Progress, pe: &Pe, sharing: &[Sharing]) -> Option<bool> {
        if sharing.iter().all(Sharing::is_shared) {
            return Some(true);
        }
        sharing.iter().for_each(Sharing::want);
        let is_still_away = pe.mapped().control().has_requests.swap(true, SeqCst);
        if self.was_absent.load(Relaxed) && is_still_away {
            return None;
        }
        progress.sleepers().wake(pe);
        let (mut left, mut since) = (sharing.iter().peekable(), Instant::now());
        progress.wait_until(Operation("shmem_ptr"), || {
            if std::iter::from_fn(|| left.next_if(|one| one.is_shared())).count() > 0 {
                since = Instant::now();
            }
            left.peek().is_none_or(|one| one.is_refused()) || since.elapsed() > TIMEOUT
        });
        let answer = match left.peek() {
            Some(one) => one.is_refused().then_some(false),
            None => Some(true),
        };
        self.was_absent.store(answer.is_none(), Relaxed);
        answer
    }
}
