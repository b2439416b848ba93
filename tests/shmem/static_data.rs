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

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "the code model is x86-64's")]
fn static_data_may_lie_in_several_segments() {
    for route in [Route::Direct, Route::Frames] {
        linked(Linking::TwoSegments).passes_by(route);
    }
}

/// Libraries and threads' stacks are then mapped below the executable.
#[test]
fn static_data_is_found_with_an_unlimited_stack() {
    let job = linked(Linking::Pie);
    let job = job.each_rank_inside(&["sh", "-c", r#"ulimit -s unlimited && exec "$@""#, "sh"]);
    job.passes_by(Route::Direct);
}
