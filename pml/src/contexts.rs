//! The contexts that keep one communicator's messages from all others', past and present.
//!
//! Open MPI gives a freed communicator's index to the next, and a message for the first may arrive at
//! any later time. So a context also holds a generation, which the members work out without a word:
//! from who they are, and from how often just those processes have had that index before.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ffi::c_int;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rucx::raw::Revocation;
use rucx_ompi::faults::ERR_REVOKED;
use rucx_ompi::{Comm, process};

use crate::Pml;

const INDEX_BITS: u32 = 32;
/// The two bits above the generation mark communicators from groups, and OpenSHMEM's teams.
const CONTEXT_BITS: u32 = 62;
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

impl Contexts {
    fn lock(&self) -> MutexGuard<'_, History> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The number by which Open MPI knows the context's communicator.
pub fn number(context: u64) -> u64 {
    match context >> CONTEXT_BITS {
        0 => context % (1 << INDEX_BITS),
        _ => context,
    }
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Pml {
    /// The context of a new communicator.
    pub fn open_context(&self, comm: Comm) -> u64 {
        let mut context = comm.context().unwrap_or_else(|| {
            process::abort_job(
                "this Open MPI gives communicators ids that rucx cannot carry: use 5.0.7 or later",
            )
        });
        if self.tolerance.is_some() {
            // A creation may fail on some members only, so here the generation is Open MPI's own.
            self.contexts.lock().freed.retain(|&freed| freed != context);
        } else if context >> INDEX_BITS == 0 && !comm.is_permanent() {
            let digest = digest((context, self.membership(comm)));
            let mut history = self.contexts.lock();
            let uses = history.uses.entry(digest).or_default();
            *uses = uses.wrapping_add(1);
            context |= (digest.wrapping_add((*uses).into()) << INDEX_BITS) % (1 << CONTEXT_BITS);
        }
        self.worker.set_bar(context, None);
        context
    }

    /// A digest of the members, in any order.
    fn membership(&self, comm: Comm) -> u64 {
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
            true => self.worker.address().to_vec(),
            // Without it this rank would have a context of its own, and wait for ever.
            false => (self.addresses.look_up(name, None))
                .unwrap_or_else(|error| process::abort_job(error)),
        };
        digest((sum, Vec::from_iter(firsts.values().map(address))))
    }

    /// Declines the context's messages, those that wait and those that may yet come.
    pub fn close_context(&self, context: u64) {
        extern "C" fn every_tag(_: c_int) -> bool {
            true
        }
        // This rank may free a communicator before it hears that another has revoked it.
        let code = self.tolerance.as_ref().map_or(0, |_| ERR_REVOKED);
        let mut history = self.contexts.lock();
        history.freed.push_back(context);
        (self.worker).set_bar(context, Some(Revocation::new(every_tag, code)));
        if history.freed.len() > REMEMBERED
            && let Some(oldest) = history.freed.pop_front()
        {
            self.worker.set_bar(oldest, None);
        }
    }
}
