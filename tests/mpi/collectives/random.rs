//! Seeded random calls of every routine, in every form.

use rucx_tests::{Job, Protocol, Tuning};

use super::Path;

const WITH_BOARDS: &[&str] = &[
    "barrier",
    "bcast",
    "gather",
    "scatter",
    "allgather",
    "allgatherv",
    "alltoall",
    "reduce",
    "allreduce",
    "scan",
    "exscan",
    "reduce_scatter",
    "reduce_scatter_block",
];
/// Only each pair of ranks knows what passes between the two, so these always go by messages.
const PAIRWISE: &[&str] = &[
    "gatherv",
    "scatterv",
    "alltoallv",
    "alltoallw",
    "neighbor_allgather",
    "neighbor_allgatherv",
    "neighbor_alltoall",
    "neighbor_alltoallv",
    "neighbor_alltoallw",
];

/// A round has about 16 calls. The longest buffer has `most_kib`.
fn random(ranks: usize, seed: u64, rounds: u32, most_kib: u32) -> Job {
    let job = Job::new("collectives/random", "collectives_agree_with_arithmetic");
    job.ranks(ranks).arg(seed).arg(rounds).arg(most_kib)
}

#[track_caller]
fn passes(path: Path, job: Job) {
    let traffic = path.passes(&job, WITH_BOARDS);
    PAIRWISE.iter().for_each(|routine| _ = traffic.ran(routine));
}

#[test]
fn one_rank_agrees_with_arithmetic() {
    passes(Path::Board, random(1, 1, 40, 3072));
}

#[test]
fn two_ranks_agree_with_arithmetic() {
    passes(Path::Board, random(2, 2, 120, 3072));
    passes(Path::TinyBoard, random(2, 3, 80, 1024));
    passes(Path::Messages, random(2, 4, 120, 3072));
}

#[test]
fn five_ranks_agree_with_arithmetic() {
    passes(Path::Board, random(5, 5, 60, 3072));
    passes(Path::TinyBoard, random(5, 6, 40, 1024));
    passes(Path::Messages, random(5, 7, 60, 3072));
}

#[test]
fn eighteen_ranks_agree_with_arithmetic() {
    passes(Path::Board, random(18, 8, 20, 256));
    passes(Path::Messages, random(18, 9, 20, 256));
}

/// Ranks that share cores get other algorithms. Open MPI judges that by the slots.
#[test]
fn results_do_not_depend_on_whether_ranks_have_cores_of_their_own() {
    for (seed, ranks, slots) in [(10, 2, 1), (11, 5, 1), (12, 6, 6)] {
        let job = random(ranks, seed, 30, 1024).on_one_host();
        let job = job.option(&["--host", &format!("localhost:{slots}")]);
        Path::BOTH
            .into_iter()
            .for_each(|path| passes(path, job.clone()));
    }
}

#[test]
fn a_board_may_be_set_up_between_any_two_calls() {
    let job = random(4, 13, 60, 512).param("coll_shm_after", "2");
    job.passes().ran("allreduce");
}

#[test]
fn every_message_may_be_a_rendezvous() {
    let job = random(5, 14, 30, 512).tuned(Tuning::AllRendezvous);
    for path in Path::BOTH {
        let traffic = path.passes(&job, WITH_BOARDS);
        traffic.used(job.link(), Protocol::ANY_RENDEZVOUS);
        traffic.avoided(job.link(), &[Protocol::Eager]);
    }
}

#[test]
fn the_convertor_agrees_with_arithmetic() {
    passes(Path::Board, random(3, 15, 30, 512).tuned(Tuning::Convertor));
    passes(
        Path::Messages,
        random(3, 16, 30, 512).tuned(Tuning::Convertor),
    );
}

#[test]
fn thread_multiple_agrees_with_arithmetic() {
    passes(Path::Board, random(4, 17, 30, 512).thread_multiple());
    passes(Path::Messages, random(4, 18, 30, 512).thread_multiple());
}
