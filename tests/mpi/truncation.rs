//! A message that is too long gives MPI_ERR_TRUNCATE, fills the buffer and writes nothing else.

use rucx_tests::{Job, Tuning};

fn truncation() -> Job {
    Job::new(
        "truncation",
        "long_message_fills_the_buffer_and_writes_no_further",
    )
}

#[test]
fn eager_messages_stop_at_the_end_of_the_buffer() {
    truncation().passes_under(&[Tuning::AllEager, Tuning::SmallestRingEager]);
}

#[test]
fn rendezvous_stops_at_the_end_of_the_buffer() {
    truncation().passes_under(&[Tuning::Default, Tuning::SmallestRing]);
}

#[test]
fn single_copy_stops_at_the_end_of_the_buffer() {
    truncation()
        .on_shm()
        .passes_under(&[Tuning::AlwaysSingleCopy]);
}

#[test]
fn the_convertor_stops_at_the_end_of_the_buffer() {
    truncation().passes_under(&[Tuning::Convertor]);
}

#[test]
fn messages_to_self_stop_at_the_end_of_the_buffer() {
    let tunings = [Tuning::AllEager, Tuning::AllRendezvous, Tuning::Convertor];
    truncation().ranks(1).passes_under(&tunings);
}
