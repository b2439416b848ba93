//! MPI_THREAD_MULTIPLE.

cases! {
    "threads", |job| crate::between_peers_and_to_self(job.thread_multiple().alone());
    threads_sharing_a_communicator_keep_their_order,
    threads_on_separate_communicators_keep_their_order,
    threads_make_communicators_and_run_collectives_at_once,
    matched_probes_give_each_message_to_one_thread,
    a_thread_that_polls_beside_one_at_work_gets_its_messages,
    cancel_wakes_the_thread_that_waits,
    threads_race_to_the_first_use_of_a_datatype,
}

cases! {
    "threads",
    |job| {
        for sleep in ["on", "off"] {
            job.clone().thread_multiple().alone().ranks(1).param("sleep", sleep).passes();
        }
    };
    blocked_threads_are_woken_by_each_others_self_sends,
}
