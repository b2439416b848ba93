//! 5.0's launcher: PMIx's search path, what reaches other hosts and spawned jobs, and aborts.

use std::fs;

use rucx_tests::{Job, Lab, Launcher, Link, Protocol, Topology, machine, programs, stage};

/// A parent and its child, both away from the launcher. They share a host because 5.0.11's launcher
/// corrupts its own memory when jobs on different hosts connect, with any PML.
fn spawning() -> Job {
    let job = Job::of(programs::mpi("spawn_settings"));
    job.on(Topology::Hosts(Lab::of(1).launched_from_outside()))
        .ranks(1)
}

#[test]
fn plain_mpirun_gives_rucx_to_a_child_on_another_host_without_warnings() {
    if machine::has_labs() {
        let job = spawning().launcher(Launcher::Mpirun).mca("pml", "rucx");
        job.run().quiet_traffic().used(Link::Shm, Protocol::ALL);
    }
}

#[test]
fn settings_reach_a_child_on_another_host() {
    if machine::has_labs() {
        let job = spawning().env("RUCX_RNDV_THRESH", "0").env("UCX_TLS", "sm");
        let outcome = job.arg("RUCX_RNDV_THRESH").arg("UCX_TLS").run();
        outcome.quiet_traffic().used(Link::Shm, Protocol::ALL);
        let mut lines: Vec<_> = outcome.stdout.lines().collect();
        lines.sort();
        assert_eq!(lines, ["child on h2: 0 sm", "parent on h2: 0 sm"]);
    }
}

#[test]
fn a_search_path_on_the_command_line_gives_no_warnings() {
    let job = Job::new("basic", "all_to_all");
    job.mca("mca_base_component_path", "SYSTEM_DEFAULT")
        .passes();
}

/// Where Open MPI 4.1 is installed too, the linker finds its libraries first.
#[test]
fn the_component_needs_no_library_of_another_series() {
    let library = stage::rucx().with_file_name("../lib/rucx/openmpi-5.0/librucx.so");
    let bytes = fs::read(library).unwrap();
    let text = String::from_utf8_lossy(&bytes);
    assert!(text.contains("libopen-pal.so.80") && !text.contains("libopen-pal.so.40"));
}

/// The launcher hangs if it kills an aborted rank whose output has ended, on a host with further ranks.
/// A rank that just exits is briefly in that state, and the first wrapper stays in it.
#[test]
fn a_refusal_on_another_host_ends_the_job() {
    if !machine::has_labs() {
        return;
    }
    let outlives_its_output = r#""$@" & exec >/dev/null 2>&1; wait; sleep 60"#;
    let never_had_output = r#"exec "$@" >/dev/null 2>&1"#;
    for start in [outlives_its_output, never_had_output] {
        let absurd_heap = r#"[ "$PMIX_RANK" != 2 ] || export SHMEM_SYMMETRIC_SIZE=1000T"#;
        let job = Job::shmem("basic", "ring")
            .on(Topology::Hosts(Lab::of(2)))
            .ranks(4)
            .each_rank_inside(&["sh", "-c", &format!("{absurd_heap}; {start}"), "sh"]);
        let outcome = job.run();
        assert_eq!(outcome.exit_code(), Some(1), "{outcome}");
        assert!(outcome.stderr.contains("\"abort\""), "{outcome}");
    }
}
