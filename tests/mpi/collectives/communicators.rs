use super::{Path, passes_on_both_paths};

cases! {
    "collectives/communicators", |job| passes_on_both_paths(job.ranks(3), &["allreduce", "bcast"]);
    duplicates_may_be_pending_beside_any_collective,
}

cases! {
    "collectives/communicators",
    |job| passes_on_both_paths(job.ranks(3).thread_multiple(), &["allreduce", "bcast"]);
    threads_run_collectives_on_communicators_of_their_own,
}

cases! {
    "collectives/communicators",
    |job| {
        let job = job.on_shm().ranks(3).param("coll_shm_budget", "4096k").arg(4096);
        Path::Board.passes(&job, &["allreduce"]);
    };
    many_communicators_keep_within_the_budget_and_give_it_back,
}
