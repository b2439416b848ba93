//! Mistakes end the job with a message that names them, and never with a fault.

use rucx_tests::{Job, Outcome, Route, machine};

use crate::{PLAIN_ROUTES, ring};

/// What Open MPI's handler, its launcher and the C library call the fatal signals.
const FAULTS: [&str; 5] = [
    "Segmentation fault",
    "Bus error",
    "File size limit",
    "signal 11",
    "signal 7",
];

#[track_caller]
fn stopped(job: Job) -> Outcome {
    let outcome = job.run();
    assert!(
        outcome.failed() && !outcome.stdout.contains("the job went on"),
        "{outcome}"
    );
    let faulted = FAULTS.iter().any(|fault| outcome.stderr.contains(fault));
    assert!(!faulted, "{outcome}");
    outcome
}

/// The program prints the address or PE that it is about to use. A line must hold that and one of
/// the phrases.
#[track_caller]
fn is_named(case: &str, routes: &[Route], phrases: &[&str]) {
    for &route in routes {
        let outcome = stopped(Job::shmem("errors", case).routed(route));
        // 5.0's launcher may put a half line from standard error, Open MPI's prefix, before it.
        let line = outcome.stdout.lines().next();
        let culprit = line.and_then(|line| line.rsplit(' ').next());
        let culprit = culprit.unwrap_or("what it printed");
        let explains = |line: &str| {
            line.contains(culprit) && phrases.iter().any(|phrase| line.contains(phrase))
        };
        assert!(
            outcome.stderr.lines().any(explains),
            "no line holds {culprit} and one of {phrases:?}\n{outcome}"
        );
    }
}

macro_rules! mistakes {
    ($routes:expr, $phrases:expr; $($case:ident),+ $(,)?) => {$(
        #[test]
        fn $case() {
            is_named(stringify!($case), &$routes, &$phrases);
        }
    )+};
}

mistakes! {
    PLAIN_ROUTES, ["not symmetric"];
    put_past_the_heap,
    get_past_the_heap,
    put_past_static_data,
    get_past_own_static_data,
    length_that_wraps_around,
    stride_past_the_heap,
}

mistakes! { PLAIN_ROUTES, ["not aligned"]; misaligned_wide_atomic, misaligned_narrow_atomic }

mistakes! {
    [Route::Direct], ["not symmetric"];
    put_to_null,
    broadcast_to_null,
    reduction_of_null,
    lock_in_private_memory,
}

// Open MPI finds these first, unless it was built without its checks.
mistakes! {
    [Route::Direct], ["not symmetric", "not in symmetric space"];
    put_to_the_stack,
    atomic_on_private_memory,
}

mistakes! {
    [Route::Direct], ["out of range", "not in valid range"];
    put_to_a_pe_past_the_last,
    atomic_on_a_negative_pe,
}

/// Open MPI adds 2 MiB for itself, and the message may count them.
#[track_caller]
fn heap_is_refused(job: Job, bytes: u64) {
    let outcome = stopped(job);
    let names_the_heap = |(_, text): &(u32, &str)| {
        let is_close = |size: f64| (size / bytes as f64 - 1.0).abs() < 0.05;
        text.contains("symmetric heap") && sizes_in(text).any(is_close)
    };
    assert!(
        outcome.messages().iter().any(names_the_heap),
        "no message names the symmetric heap and {bytes} bytes\n{outcome}"
    );
}

/// Every number in the text, in bytes if a unit such as `G` or `GiB` follows.
fn sizes_in(text: &str) -> impl Iterator<Item = f64> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = &rest[rest.find(|c: char| c.is_ascii_digit())?..];
        let number;
        (number, rest) = rest.split_at(rest.find(|c| !is_numeric(c)).unwrap_or(rest.len()));
        let unit = rest.trim_start().chars().next();
        let power = unit
            .and_then(|unit| "KMGTP".find(unit))
            .map_or(0, |at| at + 1);
        let number: f64 = number.trim_end_matches('.').parse().unwrap_or(0.0);
        Some(number * 1024_f64.powi(power as i32))
    })
}

fn with_heap(size: &str) -> Job {
    ring().env("SHMEM_SYMMETRIC_SIZE", size)
}

fn limited(job: Job, limit: &str) -> Job {
    job.each_rank_inside(&["sh", "-c", &format!(r#"ulimit {limit} && exec "$@""#), "sh"])
}

#[test]
fn an_absurd_heap_is_refused() {
    heap_is_refused(with_heap("1000T"), 1000 << 40);
    heap_is_refused(ring().env("SHMEM_SYMMETRIC_HEAP_SIZE", "1000T"), 1000 << 40);
}

#[test]
fn a_heap_beyond_the_address_space_limit_is_refused() {
    heap_is_refused(limited(with_heap("16G"), "-v 8000000"), 16 << 30);
}

#[test]
fn a_heap_beyond_the_file_size_limit_goes_by_frames() {
    let outcome = limited(with_heap("1G"), "-f 200000").on_shm().run();
    assert!(outcome.succeeded(), "{outcome}");
    outcome.assert_says(&["symmetric heap", "`ulimit -f`", "by frames"]);
}

#[test]
fn an_allocation_beyond_memory_and_swap_is_refused() {
    let bytes = machine::memory_and_swap_bytes() + (1 << 30);
    let job = Job::shmem("heap_size", "allocate").arg(bytes);
    let heap = (bytes + (64 << 20)).to_string();
    heap_is_refused(job.env("SHMEM_SYMMETRIC_SIZE", &heap), bytes);
}

#[test]
fn heaps_of_different_sizes_are_refused() {
    for route in PLAIN_ROUTES {
        let job = with_heap("256M").env_of_rank(1, "SHMEM_SYMMETRIC_SIZE", "512M");
        heap_is_refused(job.routed(route), 512 << 20);
    }
}

#[test]
fn a_bad_heap_size_names_its_variable() {
    for value in ["lots", "-1G", "12Q"] {
        stopped(with_heap(value)).assert_says(&["SHMEM_SYMMETRIC_SIZE", value]);
    }
}
