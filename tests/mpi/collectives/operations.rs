use super::{Path, can_have_boards};

cases! {
    "collectives/operations",
    |job| {
        Path::Board.passes(&job.clone().ranks(3), &["allreduce"]);
        Path::Messages.passes(&job.ranks(2), &["allreduce"]);
    };
    every_operation_works_on_every_type_that_allows_it,
}

cases! {
    "collectives/operations",
    |job| for ranks in [2, 7] {
        // The board comes between the program's two passes.
        let job = job.clone().ranks(ranks).param("coll_shm_after", "19");
        let traffic = job.passes();
        if can_have_boards(&job) {
            traffic.ran_in_shared_memory("allreduce");
        }
        assert!(traffic.calls().iter().all(|line| line.shared_memory_calls < line.calls));
    };
    rounding_is_the_same_on_all_ranks_for_every_length_and_call,
}
