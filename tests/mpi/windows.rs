//! One-sided communication.

use rucx_tests::{Job, Protocol, Series, Tuning};

use crate::link;

/// osc/rdma moves the data over Open MPI's BTLs and needs only their progress; osc/pt2pt sends it
/// over the PML.
fn beside_and_over_the_pml(job: Job) {
    let job = job.ranks(3);
    if !Series::on_path().has_osc_pt2pt {
        // Its osc/rdma works over btl/tcp instead.
        let job = job.mca("osc", "rdma");
        job.passes();
        job.mca("btl", "self,tcp").passes();
        return;
    }
    // This osc/rdma cannot use btl/tcp.
    job.clone().on_one_host().mca("osc", "rdma").passes();
    let job = job.mca("osc", "pt2pt");
    job.passes().carried(link(), Protocol::ALL, 1 << 20);
    job.passes_under(&[Tuning::AllRendezvous]);
}

cases! {
    "windows", beside_and_over_the_pml;
    fences_complete_puts_and_gets,
    post_start_complete_wait_delivers_puts,
    passive_target_is_served_while_it_blocks,
}

// conda-forge's osc/ucx prints an error when it is asked for a shared window, with any PML.
cases! {
    "windows", |job| drop(job.on_one_host().mca("osc", "sm").passes());
    shared_window_is_visible_to_neighbours,
}
