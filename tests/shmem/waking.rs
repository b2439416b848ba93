//! PEs that have gone to sleep.

use rucx_tests::{Job, Link, Protocol, Route};

#[test]
fn stores_wake_the_pe_whose_wait_they_end() {
    let job = Job::shmem("waking", "writers_wake_sleepers").on_shm();
    let traffic = job.ranks(2).passes_by(Route::Direct);
    traffic.avoided(Link::Shm, &[Protocol::Rma]);
}
