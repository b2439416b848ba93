//! Buffered sends.

use rucx_tests::Tuning;

cases! {
    "buffered", crate::between_peers_and_to_self;
    persistent_bsend_restarts_while_earlier_copies_are_in_flight,
    bsend_packs_a_derived_datatype,
}

cases! {
    "buffered", crate::between_two_peers;
    detach_waits_until_the_buffer_is_free,
    finalize_delivers_what_is_still_buffered,
}

cases! {
    "buffered", |job| job.passes_under(&[Tuning::AllRendezvous]);
    bsend_beyond_the_buffer_fails_and_sends_nothing,
    buffer_space_is_reused_after_delivery,
}

cases! { "buffered", |job| _ = job.ranks(2).passes(); room_of_received_messages_is_free_at_once }

cases! {
    "buffered", |job| _ = job.thread_multiple().ranks(2).passes();
    room_that_another_thread_is_giving_back_is_free,
}
