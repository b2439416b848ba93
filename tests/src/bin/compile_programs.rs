//! Compiles the named programs, such as `basic` or `shmem/rma`, ahead of a run in an emulated machine.

use rucx_tests::Linking::{FixedAddress, Pie};
use rucx_tests::programs;

fn main() {
    for name in std::env::args().skip(1) {
        match name.strip_prefix("shmem/") {
            Some(name) => _ = [Pie, FixedAddress].map(|linking| programs::shmem(name, linking)),
            None => _ = programs::mpi(&name),
        }
    }
}
