//! Limits on pinned memory, and children.

use rucx_tests::Protocol::{Rdma, Rendezvous, Rma, SingleCopy};
use rucx_tests::{Job, Link, Outcome, machine};

use crate::{ANY, all_to_all, beside_tcp, one_way, over_verbs};

/// Root would be exempt from the limit.
fn limited_to(kib: u64, job: Job) -> Job {
    let limit = format!("--memlock={}", kib << 10);
    job.each_rank_inside(&["prlimit", &limit, "setpriv", "--bounding-set=-ipc_lock"])
}

#[track_caller]
fn names_the_limit(outcome: &Outcome, action: &str, kib: u64, need: &str) {
    let limit = format!("`ulimit -l` allows {kib} KiB");
    outcome.assert_says(&[action, &limit, &format!("needs a further {need}")]);
}

in_the_vm! {
    fn a_limit_too_low_for_the_port_ends_a_job_that_has_no_other_link() {
        let outcome = limited_to(64, over_verbs(all_to_all())).run();
        assert!(outcome.failed(), "{outcome}");
        names_the_limit(&outcome, "cannot set up rxe0:1", 64, "1792 KiB");
    }

    fn a_limit_too_low_for_the_port_leaves_tcp() {
        let outcome = limited_to(64, beside_tcp(all_to_all())).run();
        outcome.traffic().used(Link::Tcp, ANY).avoided(Link::Verbs, ANY);
        names_the_limit(&outcome, "cannot set up rxe0:1", 64, "1792 KiB");
        assert_eq!(outcome.remarks().len(), 2, "{outcome}");
    }

    fn a_message_beyond_the_limit_is_copied() {
        let outcome = limited_to(2048, over_verbs(one_way(2, 4 << 20))).run();
        outcome.traffic().carried(Link::Verbs, &[Rendezvous], 8 << 20);
        names_the_limit(&outcome, "its bytes are copied", 2048, "4096 KiB");
        assert_eq!(outcome.remarks().len(), 1, "{outcome}");
    }

    fn a_heap_beyond_the_limit_goes_by_frames() {
        let job = over_verbs(Job::shmem("basic", "four_operations").arg("heap"));
        let outcome = limited_to(8192, job).run();
        outcome.traffic().used(Link::Verbs, &[Rma]).avoided(Link::Verbs, &[Rdma]);
        names_the_limit(&outcome, "symmetric memory", 8192, "34");
    }

    // Each rank wants more receives than its one slab has buffers.
    fn ranks_that_can_pin_few_buffers_keep_some_for_sending() {
        let outcome = limited_to(600, over_verbs(all_to_all())).ranks(6).run();
        outcome.traffic().used(Link::Verbs, ANY);
        names_the_limit(&outcome, "add buffers", 600, "512 KiB");
    }

    fn heaps_that_would_fill_the_host_are_not_pinned() {
        let size = (machine::memory_and_swap_bytes() * 2 / 3).to_string();
        let job = over_verbs(Job::shmem("basic", "four_operations").arg("heap"));
        let outcome = job.env("SHMEM_SYMMETRIC_SIZE", &size).run();
        outcome.traffic().used(Link::Verbs, &[Rma]).avoided(Link::Verbs, &[Rdma]);
        outcome.assert_says(&["for each of 2 PEs", "not pinned", "SHMEM_SYMMETRIC_SIZE"]);
    }

    // With the variable, libibverbs hides registered pages from children.
    fn fork_and_system_leave_both_processes_their_memory() {
        let mpi = over_verbs(Job::new("process", "fork_and_system_leave_transfers_alone"));
        let shmem = over_verbs(Job::shmem("process", "children_get_a_snapshot"));
        for variable in ["UNRELATED", "RDMAV_FORK_SAFE"] {
            mpi.clone().env(variable, "1").passes().used(Link::Verbs, &[SingleCopy]);
            shmem.clone().env(variable, "1").run().quiet_traffic().accessed_by_rdma(1);
        }
    }
}
