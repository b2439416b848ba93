//! Order, wildcards and the separation of communicators.

cases! {
    "matching", crate::between_peers_and_to_self;
    wildcard_and_named_receives_match_in_order,
    blocking_send_does_not_overtake_queued_sends,
    blocking_receive_does_not_overtake_a_posted_one,
    thousands_of_tags_are_received_in_reverse,
}

cases! {
    "matching", |job| crate::between_peers(job.ranks(4));
    any_source_keeps_the_order_of_each_sender,
    communicators_keep_their_messages_apart,
    any_tag_never_matches_the_traffic_of_collectives,
}
