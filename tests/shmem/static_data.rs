//! Static data, however the program was linked.

use rucx_tests::{Job, Linking, Route};

fn linked(linking: Linking) -> Job {
    Job::shmem_linked("static_data", linking, "all")
}

#[test]
fn static_data_is_shared_in_every_layout() {
    use Linking::{FixedAddress, FullRelro, NoRelro, Pie};
    for linking in [Pie, FixedAddress, NoRelro, FullRelro] {
        linked(linking).passes_by(Route::Direct);
    }
}

#[test]
fn static_data_is_reached_by_frames() {
    for linking in [Linking::FixedAddress, Linking::NoRelro] {
        linked(linking).passes_by(Route::Frames);
    }
}
