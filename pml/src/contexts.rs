//! The contexts that keep one communicator's messages from all others', past and present.
//!
//! Open MPI gives a freed communicator's index to the next, and a message for the first may arrive at
//! any later time. So a context also holds a generation, which the members work out without a word:
//! from who they are, and from how often just those processes have had that index before. The
//! results of `MPI_Comm_split_type` count by their parent, since they may disagree about who they are.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ffi::c_int;
use std::hash::{DefaultHasher, Hash, Hasher};

use parking_lot::Mutex;
use rucx::raw::Revocation;
use rucx_ompi::faults::ERR_REVOKED;
use rucx_ompi::{Comm, process};
use rucx_runtime::{Context, Group, Runtime};

/// So many freed communicators still decline the messages of ranks that have yet to free them.
const REMEMBERED: usize = 4096;

#[derive(Default)]
pub struct Contexts(Mutex<History>);

#[derive(Default)]
struct History {
    /// By a digest of the index and the members.
    uses: HashMap<u64, u32>,
    /// The oldest first.
    freed: VecDeque<u64>,
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// A digest of the members, in any order.
fn membership(runtime: &Runtime, comm: Comm) -> u64 {
    let (mut sum, mut spans_jobs) = (0u64, false);
    let own = process::name();
    for name in comm.members() {
        sum = sum.wrapping_add(digest(name));
        spans_jobs |= name >> 32 != own >> 32;
    }
    if !spans_jobs {
        return sum;
    }
    // A later job may have an earlier one's names, but not its addresses.
    let mut firsts = BTreeMap::new();
    for name in comm.members() {
        let first = firsts.entry(name >> 32).or_insert(name);
        *first = name.min(*first);
    }
    let address = |&name: &u64| match name == own {
        true => runtime.worker().address().to_vec(),
        // Without it this rank would have a context of its own, and wait for ever.
        false => (runtime.addresses().look_up(name, None))
            .unwrap_or_else(|error| process::abort_job(error)),
    };
    digest((sum, Vec::from_iter(firsts.values().map(address))))
}

/// The generation of the next communicator that `MPI_Comm_split_type` makes of `parent`.
pub fn next_split(parent: Comm) -> u32 {
    let parent = Group::of(parent);
    (digest(parent.context()) as u32).wrapping_add(parent.count_split())
}

impl Contexts {
    /// The context of a new communicator.
    pub fn open(&self, runtime: &Runtime, comm: Comm) -> u64 {
        let mut context = Context::of_comm(comm.id()).unwrap_or_else(|| {
            process::abort_job(
                "this Open MPI gives communicators ids that rucx cannot carry: use 5.0.7 or later",
            )
        });
        if runtime.failures().tolerance().is_some() {
            // A creation may fail on some members only, so here the generation is Open MPI's own.
            (self.0.lock().freed).retain(|&freed| freed != context.encode());
        } else if let Context::Communicator { index, generation } = &mut context
            && !comm.is_permanent()
        {
            *generation = comm.split_generation().unwrap_or_else(|| {
                let digest = digest((*index, membership(runtime, comm)));
                let mut history = self.0.lock();
                let uses = history.uses.entry(digest).or_default();
                *uses = uses.wrapping_add(1);
                (digest as u32).wrapping_add(*uses)
            });
        }
        let context = context.encode();
        runtime.worker().set_revocation(context, None);
        context
    }

    /// Declines the context's messages, those that wait and those that may yet come.
    pub fn close(&self, runtime: &Runtime, context: u64) {
        extern "C" fn every_tag(_: c_int) -> bool {
            true
        }
        // This rank may free a communicator before it hears that another has revoked it.
        let code = runtime.failures().tolerance().map_or(0, |_| ERR_REVOKED);
        let mut history = self.0.lock();
        history.freed.push_back(context);
        (runtime.worker()).set_revocation(context, Some(Revocation::new(every_tag, code)));
        if history.freed.len() > REMEMBERED
            && let Some(oldest) = history.freed.pop_front()
        {
            runtime.worker().set_revocation(oldest, None);
        }
    }
}
