//! How the heap is sized, and what it costs.

use rucx_tests::{Job, Link, Protocol, Route};

use crate::PLAIN_ROUTES;

fn holding(mib: u64) -> Job {
    Job::shmem("heap_size", "heap_holds").arg(mib)
}

#[test]
fn the_default_is_256_mib() {
    holding(256).with_default_heap().passes_by(Route::Direct);
}

#[test]
fn each_variable_sets_the_size() {
    for (name, value, mib) in [
        ("SHMEM_SYMMETRIC_SIZE", "1.5G", 1536),
        ("SHMEM_SYMMETRIC_SIZE", "33554432", 32),
        ("SHMEM_SYMMETRIC_HEAP_SIZE", "600M", 600),
        ("SMA_SYMMETRIC_SIZE", "65536k", 64),
    ] {
        // The verbs tests' machine is too small to pin the largest, and rucx would say so.
        let pinning = if mib > 1024 { "off" } else { "on" };
        let job = holding(mib).param("single_copy", pinning);
        job.env(name, value).passes_by(Route::Direct);
    }
}

#[test]
fn only_touched_pages_are_committed() {
    let job = Job::shmem("heap_size", "only_touched_pages_are_committed");
    // RDMA would pin every page.
    let job = job.param("single_copy", "off");
    for route in PLAIN_ROUTES {
        job.clone()
            .env("SHMEM_SYMMETRIC_SIZE", "64G")
            .passes_by(route);
    }
}

/// Six heaps alone would leave less.
#[test]
fn peers_leave_the_program_its_address_space() {
    let job = Job::shmem("heap_size", "peers_leave_address_space").on_shm();
    let job = job.ranks(6).with_default_heap();
    let job = job.each_rank_inside(&["sh", "-c", r#"ulimit -v 2621440 && exec "$@""#, "sh"]);
    let traffic = job.run().quiet_traffic();
    traffic
        .accessed_directly()
        .used(Link::Shm, &[Protocol::Rma]);
}
