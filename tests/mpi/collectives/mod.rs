//! The collectives of intracommunicators, which rucx runs by messages or on a board of shared memory.

mod basic;
mod communicators;
mod errors;
mod operations;
mod random;
mod selection;

use rucx_tests::{Job, Link, Traffic};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Path {
    /// Each communicator sets up its board in its first call.
    Board,
    /// The budget has room for a few boards of the least size.
    TinyBoard,
    Messages,
}

impl Path {
    const BOTH: [Self; 2] = [Self::Board, Self::Messages];

    fn of(self, job: &Job) -> Job {
        let job = job.clone().param("coll_shm_after", "0");
        match self {
            Self::Board => job,
            Self::TinyBoard => job.param("coll_shm_budget", "128k"),
            Self::Messages => job.param("coll_shm_budget", "0"),
        }
    }

    /// Asserts that the job passes quietly, and that rucx runs these routines on this path.
    #[track_caller]
    fn passes(self, job: &Job, routines: &[&str]) -> Traffic {
        let traffic = self.of(job).run().quiet_traffic();
        for routine in routines {
            match self != Self::Messages && can_have_boards(job) {
                true => traffic.ran_in_shared_memory(routine),
                false => traffic.ran_by_messages_alone(routine),
            };
        }
        traffic
    }
}

/// Whether some of the job's ranks share memory.
fn can_have_boards(job: &Job) -> bool {
    let [(_, local_hops), _] = job.hops_round_a_ring();
    local_hops > 0 && job.link() != Link::Loopback
}

#[track_caller]
fn passes_on_both_paths(job: Job, routines: &[&str]) {
    for path in Path::BOTH {
        path.passes(&job, routines);
    }
}
