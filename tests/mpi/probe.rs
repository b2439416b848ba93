//! Probes and matched probes.

cases! {
    "probe", crate::between_peers_and_to_self;
    probe_describes_the_first_match_and_leaves_it,
    polling_with_probes_alone_makes_progress,
    matched_probe_hides_its_message_from_other_receives,
    matched_message_outlasts_the_handle_of_its_communicator,
    probe_does_not_see_a_message_that_a_posted_receive_takes,
}
