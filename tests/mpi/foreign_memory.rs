//! Buffers under AddressSanitizer, and on a GPU.

use std::path::Path;
use std::process::Command;

use rucx_tests::{Job, Outcome, Series, machine};

/// The job's own exchange of sound buffers comes first, and must pass.
fn run_preloaded(job: Job, library: &Path) -> Outcome {
    let preload = format!("LD_PRELOAD={}", library.display());
    let job = job.ranks(2).each_rank_inside(&["env", &preload]);
    let outcome = job
        .start()
        .awaiting("sound", 0)
        .awaiting("sound", 1)
        .finish();
    assert!(outcome.failed(), "{outcome}");
    outcome
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_sanitizer_sees_a_receive_overflow_by_every_kind_of_copy() {
    let library = output_of(Command::new("gcc").arg("-print-file-name=libasan.so"));
    let library = Path::new(library.trim());
    if !machine::require(library.exists(), "gcc's AddressSanitizer") {
        return;
    }
    for (len, stride) in [(8, 1), (3000, 1), (4_000_000, 1), (3000, 2)] {
        let job = Job::new("foreign_memory", "receive_overflows")
            .arg(len)
            .arg(stride);
        let job = job.env("ASAN_OPTIONS", "detect_leaks=0:symbolize=0");
        let outcome = run_preloaded(job, library);
        assert!(outcome.stderr.contains("heap-buffer-overflow"), "{outcome}");
    }
}

#[test]
fn a_gpu_buffer_is_refused_by_name() {
    let has_accelerators = Series::on_path().has_accelerators;
    let can_find_gpus = !has_accelerators
        || output_of(Command::new("ompi_info").arg("--parsable")).contains("mca:accelerator:cuda:");
    if !machine::require(can_find_gpus, "an Open MPI 5.0 with CUDA support") {
        return;
    }
    let directory = tempfile::tempdir().unwrap();
    let driver = directory.path().join("libcuda.so.1");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/mpi/mock/libcuda.c");
    let flags = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", source, "-o"];
    output_of(Command::new("gcc").args(flags).arg(&driver));
    for role in ["send", "receive"] {
        let job = Job::new("foreign_memory", "buffer_is_on_a_gpu").arg(role);
        // conda-forge turns CUDA off, and the stand-in cannot share memory between processes.
        let job = match has_accelerators {
            false => job,
            true => job
                .mca("opal_cuda_support", "1")
                .mca("rcache", "^gpusm,rgpusm")
                .without_vader(),
        };
        let outcome = run_preloaded(job.with_full_start_up(), &driver);
        outcome.assert_says(&[&format!("the {role} buffer at"), "is GPU memory (cuda)"]);
    }
}
