//! MPI-IO, in both of Open MPI's implementations.

use rucx_tests::Job;

fn interleave_with(component: &str) {
    let job = Job::new("file_io", "interleave").ranks(3);
    job.mca("io", component).passes();
}

#[test]
fn ompio_interleaves_the_ranks_blocks_in_one_file() {
    interleave_with("ompio");
}

#[test]
fn romio_interleaves_the_ranks_blocks_in_one_file() {
    interleave_with("^ompio");
}
