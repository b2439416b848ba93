//! Static data, however the program was linked.

use rucx_tests::{Job, Linking, Route};

use crate::expecting_pointers;

#[track_caller]
fn passes(job: Job, route: Route) {
    expecting_pointers(job, route).passes_by(route);
}

fn linked(linking: Linking) -> Job {
    Job::shmem_linked("static_data", linking, "all")
}

#[test]
fn static_data_is_shared_in_every_layout() {
    use Linking::{FixedAddress, FullRelro, NoRelro, Pie, Stripped};
    for linking in [Pie, FixedAddress, NoRelro, FullRelro, Stripped] {
        passes(linked(linking), Route::Direct);
    }
}

#[test]
fn static_data_is_reached_by_frames() {
    for linking in [Linking::FixedAddress, Linking::NoRelro] {
        passes(linked(linking), Route::Frames);
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "the code model is x86-64's")]
fn static_data_may_lie_in_several_segments() {
    for route in [Route::Direct, Route::Frames] {
        passes(linked(Linking::TwoSegments), route);
    }
}

/// Libraries and threads' stacks are then mapped below the executable.
#[test]
fn static_data_is_found_with_an_unlimited_stack() {
    let job = linked(Linking::Pie);
    let job = job.each_rank_inside(&["sh", "-c", r#"ulimit -s unlimited && exec "$@""#, "sh"]);
    passes(job, Route::Direct);
}
