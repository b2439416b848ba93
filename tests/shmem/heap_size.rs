//! How the heap is sized, and what it costs.

use rucx_tests::{Job, Route, Series};

use crate::{PLAIN_ROUTES, beside};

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
fn the_standard_variable_needs_no_wrapper() {
    let size = match Series::on_path() {
        Series::V4_1 => "0.5g",
        // This one refuses a fraction before it loads any SPML.
        Series::V5_0 => "512m",
    };
    let job = holding(512).env("SHMEM_SYMMETRIC_SIZE", size);
    beside("ob1", job).passes_by(Route::Frames);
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
