//! The counters as variables of MPI's tool interface.

use rucx_tests::Job;

use crate::Report;

#[test]
fn they_count_what_happens() {
    let (report, job) = (
        Report::new(),
        Job::new("insight/variables", "they_count_what_happens"),
    );
    report.of(job).ranks(2).passes();
}

#[test]
fn a_tool_may_read_them_on_a_thread_of_its_own() {
    Job::new("insight/variables", "a_tool_has_a_thread")
        .ranks(2)
        .passes();
}

#[test]
fn a_tool_may_sample_them_by_a_timer_and_after_the_end() {
    let job = Job::new(
        "insight/variables",
        "a_tool_samples_by_a_timer_and_after_the_end",
    );
    job.ranks(2).passes();
}
