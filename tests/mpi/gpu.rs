//! Memory from the CUDA driver: on a stand-in for it, and on a real GPU if the machine has one.

use std::process::Command;

use rucx_tests::{Job, Outcome, Series, Tuning, machine};

/// `None` if this Open MPI would not look for a GPU. `wrapper` puts a stand-in for the driver in place.
fn on_gpu(case: &str, kind: &str, wrapper: &[&str]) -> Option<Job> {
    let job = Job::new("gpu", case).arg(kind).ranks(2);
    let job = job.each_rank_inside(wrapper);
    if !Series::on_path().has_accelerators {
        return Some(job.with_full_start_up());
    }
    // The component is listed only if it loads, which takes a driver.
    let words = [wrapper, &["ompi_info", "--parsable"]].concat();
    let info = machine::output_of(Command::new(words[0]).args(&words[1..]));
    let has_cuda = info.contains("mca:accelerator:cuda:");
    // conda-forge turns CUDA off.
    machine::require(has_cuda, "an Open MPI 5.0 with CUDA support")
        .then(|| job.with_full_start_up().mca("opal_cuda_support", "1"))
}

#[track_caller]
fn assert_refused(outcome: &Outcome, buffer: &str) {
    assert!(outcome.failed(), "{outcome}");
    outcome.assert_says(&[&format!("{buffer} at"), "is GPU memory (cuda)"]);
}

#[test]
fn a_gpu_buffer_is_refused_by_name() {
    let directory = tempfile::tempdir().unwrap();
    let driver = directory.path().join("libcuda.so.1");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/mpi/mock/libcuda.c");
    let flags = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", source, "-o"];
    machine::output_of(Command::new("gcc").args(flags).arg(&driver));
    let preload = format!("LD_PRELOAD={}", driver.display());
    for (case, role) in [
        ("sent", "send"),
        ("received", "receive"),
        ("exposed", "window's"),
        ("put", "send"),
    ] {
        let Some(job) = on_gpu(case, "device", &["env", &preload]) else {
            return;
        };
        // The stand-in cannot share memory between processes.
        let job = match Series::on_path().has_accelerators {
            true => job.mca("rcache", "^gpusm,rgpusm").without_vader(),
            false => job,
        };
        let running = job.start();
        // An exchange of main memory comes first, and must pass.
        let outcome = running.awaiting("sound", 0).awaiting("sound", 1).finish();
        assert_refused(&outcome, &format!("the {role} buffer"));
    }
}

#[test]
fn device_memory_of_a_real_gpu_is_refused() {
    if !machine::has_nvidia_gpu() {
        return;
    }
    let kinds = ["device", "pool", "mapped"].map(|kind| ("sent", kind));
    let calls = [
        "received",
        "strided",
        "absolute",
        "buffered",
        "broadcast",
        "exposed",
        "put",
    ];
    for (case, kind) in kinds.into_iter().chain(calls.map(|case| (case, "device"))) {
        if let Some(job) = on_gpu(case, kind, &[]) {
            assert_refused(&job.run(), "buffer");
        }
    }
}

/// Where the kernel cannot pin such memory, a single copy has to fall back to frames.
#[test]
fn main_memory_that_a_real_gpu_shares_is_carried() {
    if !machine::has_nvidia_gpu() {
        return;
    }
    for kind in ["managed", "pinned", "registered"] {
        if let Some(job) = on_gpu("reachable", kind, &[]) {
            job.slow().passes_under(Tuning::PROTOCOLS);
        }
    }
}
