//! Buffers under AddressSanitizer.

use std::path::Path;
use std::process::Command;

use rucx_tests::{Job, machine};

#[test]
fn the_sanitizer_sees_a_receive_overflow_by_every_kind_of_copy() {
    let library = machine::output_of(Command::new("gcc").arg("-print-file-name=libasan.so"));
    if !machine::require(Path::new(&library).exists(), "gcc's AddressSanitizer") {
        return;
    }
    for (len, stride) in [(8, 1), (3000, 1), (4_000_000, 1), (3000, 2)] {
        let job = Job::new("sanitizer", "receive_overflows").ranks(2);
        let job = (job.arg(len).arg(stride))
            .env("ASAN_OPTIONS", "detect_leaks=0:symbolize=0")
            .each_rank_inside(&["env", &format!("LD_PRELOAD={library}")]);
        // The job's own exchange of sound buffers comes first, and must pass.
        let running = job.start().awaiting("sound", 0).awaiting("sound", 1);
        let outcome = running.finish();
        assert!(outcome.failed(), "{outcome}");
        assert!(outcome.stderr.contains("heap-buffer-overflow"), "{outcome}");
    }
}
