//! Every routine that reaches a component, on the heap and on static data.

use rucx_tests::Linking::{FixedAddress, Pie};
use rucx_tests::Route::{Direct, Frames, OnePeByFrames, StaticByFrames};
use rucx_tests::{Job, Linking, Route};

use crate::{PLAIN_ROUTES, beside, expecting_pointers};

/// Runs all cases of a program, with the arguments that it needs.
#[track_caller]
fn passes(program: &str, pes: usize, linking: Linking, route: Route) {
    let job = Job::shmem_linked(program, linking, "all").ranks(pes);
    let job = match program {
        "heap" => expecting_pointers(job, route),
        // Their PEs must really race. One has no rival, and more keep the cores busy by themselves.
        "atomics" | "ordering" if matches!(pes, 2 | 3) => job.alone(),
        _ => job,
    };
    job.passes_by(route);
}

/// Makes a module for each program, with a test for each kind of job.
macro_rules! programs {
    ($($program:ident),+) => {$(
        mod $program {
            programs! {
                $program:
                one_pe(1, Pie, Direct),
                two_pes_directly(2, Pie, Direct),
                two_pes_by_frames(2, FixedAddress, Frames),
                two_pes_with_static_data_by_frames(2, Pie, StaticByFrames),
                three_pes_directly(3, FixedAddress, Direct),
                three_pes_by_frames(3, Pie, Frames),
                three_pes_with_one_by_frames(3, Pie, OnePeByFrames(2)),
                four_pes_directly(4, Pie, Direct),
                eight_pes_directly(8, Pie, Direct),
                eight_pes_by_frames(8, Pie, Frames)
            }
        }
    )+};
    ($program:ident: $($test:ident($($setting:expr),+)),+) => {
        use super::*;
        $(
            #[test]
            fn $test() {
                passes(stringify!($program), $($setting),+);
            }
        )+
    };
}

programs!(rma, atomics, waits, ordering, heap, collectives);

/// Without scoll/mpi Open MPI builds its collectives from our puts, gets and atomics.
#[test]
fn collectives_run_without_mpi() {
    let job = Job::shmem("collectives", "all").mca("scoll", "^mpi");
    job.clone().ranks(2).passes_by(Frames);
    job.clone().ranks(3).passes_by(OnePeByFrames(0));
    job.ranks(8).passes_by(Direct);
}

#[test]
fn keys_need_not_be_exchanged_at_start_up() {
    for route in PLAIN_ROUTES {
        let job = expecting_pointers(Job::shmem("heap", "all").ranks(3), route);
        job.mca("memheap_base_key_exchange", "0").passes_by(route);
    }
}

#[test]
fn waits_are_right_under_plain_oshrun() {
    beside("rucx", Job::shmem("waits", "all")).passes_by(Direct);
}

#[test]
fn locks_and_fences_hold_when_the_first_pe_goes_by_frames() {
    Job::shmem("ordering", "all")
        .alone()
        .ranks(3)
        .passes_by(OnePeByFrames(0));
}

#[test]
fn transfers_squeeze_through_the_smallest_ring() {
    let job = Job::shmem("rma", "all").param("shm_ring_size", "16k");
    job.passes_by(Frames);
}

#[test]
fn threads_call_at_the_same_time() {
    let job = Job::shmem("threads", "all").alone();
    job.clone().ranks(1).passes_by(Direct);
    for route in PLAIN_ROUTES {
        job.passes_by(route);
    }
    job.ranks(3).passes_by(OnePeByFrames(1));
}
