//! One-sided communication.

use rucx_tests::{Job, Protocol, Tuning};

use crate::link;

/// osc/rdma moves the data over Open MPI's BTLs and needs only their progress; osc/pt2pt sends it
/// over the PML.
fn beside_and_over_the_pml(job: Job) {
    let job = job.ranks(3);
    // It cannot use btl/tcp.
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

cases! { "windows", |job| drop(job.on_one_host().passes()); shared_window_is_visible_to_neighbours }
