//! Open MPI's own components still work beside rucx when they are chosen.

use rucx_tests::{Accesses, Job, Protocol, Series, Traffic};

use crate::link;

#[track_caller]
fn passes_on(component: &str, job: Job) -> Traffic {
    let traffic = job.mca("osc", component).passes();
    traffic.served_exactly(Accesses::OPERATIONS, 0, 0);
    traffic
}

/// osc/rdma moves the data over Open MPI's BTLs and needs only their progress; osc/pt2pt sends it
/// over the PML.
#[test]
fn a_chosen_component_serves_windows_beside_or_over_the_pml() {
    let job = Job::new("windows/stock", "every_kind_of_epoch").ranks(3);
    if Series::on_path().has_osc_pt2pt {
        // This osc/rdma cannot use btl/tcp.
        passes_on("rdma", job.clone().on_one_host());
        passes_on("pt2pt", job).carried(link(), Protocol::ALL, 1 << 20);
    } else {
        passes_on("rdma", job.clone());
        passes_on("rdma", job.mca("btl", "self,tcp"));
    }
}

cases! {
    "windows/stock", |job| _ = passes_on("sm", job.on_one_host());
    shared_window_is_visible_to_neighbours,
}
