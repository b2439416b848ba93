//! OpenSHMEM beside a real GPU, if the machine has one.

use rucx_tests::{Job, machine};

#[test]
fn a_real_gpu_sees_puts_to_the_symmetric_memory_that_it_has_registered() {
    if machine::has_nvidia_gpu() {
        Job::shmem("gpu", "registered_symmetric_memory")
            .ranks(2)
            .passes();
    }
}

#[test]
fn main_memory_that_a_real_gpu_shares_may_be_the_local_side() {
    if machine::has_nvidia_gpu() {
        for kind in ["managed", "pinned"] {
            Job::shmem("gpu", "local_side").arg(kind).ranks(2).passes();
        }
    }
}
