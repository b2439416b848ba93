//! How a job comes to run on rucx, what the statistics say of it, and how it ends.

use rucx_tests::{
    Flow, Job, Launcher, Link, Protocol, Route, Topology, leftovers, machine, substitute_pml,
};

use crate::{PLAIN_ROUTES, beside, ring};

#[test]
fn the_suite_runs_on_rucx() {
    assert_eq!(
        substitute_pml(),
        None,
        "MPITEST_PML is set, so this run says nothing about rucx"
    );
}

#[test]
fn a_healthy_job_prints_nothing() {
    for job in [Job::shmem("basic", "silence"), ring().routed(Route::Frames)] {
        let outcome = job.without_param("stats").run();
        assert_eq!(outcome.quiet_traffic().flows(), []);
        assert_eq!(outcome.stdout, "");
    }
}

#[test]
fn naming_the_spml_is_enough() {
    // Open MPI probes its own ucx PML in such a job.
    let job = ring()
        .env("UCX_NET_DEVICES", "lo")
        .launcher(Launcher::Oshrun);
    job.mca("spml", "rucx").passes_by(Route::Direct);
}

#[test]
fn plain_oshrun_takes_a_fraction_for_the_heaps_size() {
    for (pml, name) in [
        ("rucx", "SHMEM_SYMMETRIC_SIZE"),
        ("ob1", "SMA_SYMMETRIC_SIZE"),
    ] {
        let job = Job::shmem("heap_size", "heap_holds").arg(512);
        beside(pml, job.env(name, "0.5g")).passes_by(Route::Frames);
    }
}

#[test]
fn rucx_run_takes_a_line_that_asks_for_ucx() {
    let job = ring().mca("spml", "ucx").mca("atomic", "ucx");
    job.env("OMPI_MCA_sshmem", "mmap").passes_by(Route::Direct);
}

#[test]
fn rucx_stays_out_of_a_job_on_the_stock_spml() {
    if machine::has_stock_spml() {
        let job = Job::shmem("basic", "ring_and_print_mappings").on_shm();
        let ours = job.run();
        assert!(ours.stdout.contains("/memfd:rucx"), "{ours}");
        let theirs = job.on_stock_spml().param("share_static", "maybe").run();
        assert_eq!(theirs.quiet_traffic().flows(), []);
        assert!(theirs.stdout.contains("liboshmem"), "{theirs}");
        assert!(!theirs.stdout.contains("/memfd:rucx"), "{theirs}");
    }
}

/// The lines that count accesses, for a job in which PE 0 makes four of them.
fn accesses(topology: Topology, place: &str, route: Route) -> (Link, Vec<Flow>) {
    let job = Job::shmem("basic", "four_operations").arg(place);
    let job = job.on(topology).ranks(2).param("single_copy", "off");
    let mut flows = job.clone().routed(route).run().quiet_traffic().flows();
    flows.retain(|flow| !Protocol::ALL.contains(&flow.protocol));
    (job.link(), flows)
}

#[test]
fn statistics_count_direct_accesses_at_their_origin() {
    let origin = Flow {
        rank: 0,
        link: Link::Mapped,
        protocol: Protocol::Direct,
        sent_messages: 2,
        sent_bytes: 1008,
        received_messages: 2,
        received_bytes: 28,
    };
    assert_eq!(accesses(Topology::Shm, "heap", Route::Direct).1, [origin]);
    assert_eq!(
        accesses(Topology::Shm, "heap", Route::StaticByFrames).1,
        [origin]
    );
}

#[test]
fn statistics_count_frames_once_at_each_end() {
    for (place, route) in [("heap", Route::Frames), ("static", Route::StaticByFrames)] {
        let (link, flows) = accesses(Topology::chosen(), place, route);
        let origin = Flow {
            rank: 0,
            link,
            protocol: Protocol::Rma,
            sent_messages: 4,
            sent_bytes: 1036,
            received_messages: 0,
            received_bytes: 0,
        };
        let target = Flow {
            rank: 1,
            sent_messages: 0,
            sent_bytes: 0,
            received_messages: 4,
            received_bytes: 1036,
            ..origin
        };
        assert_eq!(flows, [origin, target]);
    }
}

#[test]
fn a_job_may_exit_without_finalize() {
    let job = Job::shmem("basic", "exit_without_finalize").ranks(3);
    for route in PLAIN_ROUTES {
        job.passes_by(route);
    }
    beside("ob1", job).passes_by(Route::Frames);
}

#[test]
fn global_exit_ends_every_pe_with_its_status() {
    for (status, route) in [
        (0, Route::Direct),
        (7, Route::Direct),
        (0, Route::Frames),
        (7, Route::Frames),
    ] {
        let job = Job::shmem("basic", "global_exit").arg(status).ranks(3);
        let outcome = job.routed(route).run();
        assert_eq!(outcome.exit_code(), Some(status), "{outcome}");
        assert!(!outcome.stderr.contains("FAILED"), "{outcome}");
        assert_eq!(outcome.messages(), [], "{outcome}");
    }
}

#[test]
fn sigkill_leaves_nothing_behind() {
    let held = leftovers::assert_none_after_sigkill(Job::shmem("basic", "talk_forever"));
    let is_ours = |name: &String| name.starts_with("/memfd:rucx");
    assert!(held.iter().any(is_ours), "{held:#?}");
}
