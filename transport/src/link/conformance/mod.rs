//! One suite that every link must pass, with a part for each trait.

mod buffered;
mod direct_copy;
mod link;
mod rdma;
mod rig;

use std::time::{Duration, Instant};

use self::rig::{PEER, Recorder, Rig, between, end_with, real_end, shm, tcp};
use super::{Class, DirectCopy, LaneState, Link, LinkSet};
use crate::types::address::Address;

/// Runs each case of a part on each link, which a function of `rig` sets up.
macro_rules! for_links {
    ($links:tt: $part:ident { $($case:ident),* $(,)? }) => {$(for_links!(@case $part $case $links);)*};
    (@case $part:ident $case:ident [$($link:ident),*]) => {
        mod $case {$(for_links!(@test $part $case $link);)*}
    };
    (@test $part:ident $case:ident verbs) => {
        #[cfg(feature = "verbs")]
        #[test]
        #[ignore = "needs Soft-RoCE: run `make test-verbs`"]
        fn verbs() { super::$part::$case(super::rig::verbs()); }
    };
    (@test $part:ident $case:ident $link:ident) => {
        #[test]
        fn $link() { super::$part::$case(super::rig::$link()); }
    };
}

for_links!([loopback, shm, sim, tcp, verbs]: link {
    frames_of_every_length_arrive_whole_and_in_order,
    only_the_bytes_that_were_filled_are_sent,
    control_frames_pass_a_lane_that_is_full_of_data,
    a_stopped_poll_keeps_the_rest,
});
for_links!([buffered_sim, tcp, verbs]: buffered {
    marks_follow_the_frames_until_all_have_departed,
    the_routes_lane_is_listed_until_its_peer_is_dropped,
});
for_links!([loopback, shm, sim]: direct_copy { both_ends_reach_memory_and_share_claims });
for_links!([buffered_sim, verbs]: rdma { transfers_write_and_read_pinned_memory });

#[test]
fn shm_delivers_a_dead_senders_frames_and_then_reports_it() {
    let mut rig = shm();
    rig.send(Class::Data, &[1, 2]).unwrap();
    rig.ends.remove(0);
    (0..5).for_each(|_| _ = rig.poll());
    assert_eq!(rig.inbox.frames, [[1, 2]]);
    assert_eq!(
        rig.inbox.lost.as_deref(),
        Some("its process ended or shut down")
    );
}

#[test]
fn shm_ignores_a_sender_without_the_key() {
    let (receiver, mut address) = real_end(1);
    address.key[0] ^= 1;
    let mut rig = Rig::new(vec![real_end(0).0, receiver], &address, None);
    rig.send(Class::Data, &[1]).unwrap();
    assert!(rig.drain().is_empty());
    assert!(
        !rig.ends[0].reaches_memory(PEER),
        "the key in its memory is another"
    );
}

#[test]
fn shm_names_the_reason_why_a_peer_is_out_of_reach() {
    let (_, gone) = real_end(1);
    let reason = real_end(0).0.connect(PEER, &gone).unwrap_err().to_string();
    assert!(reason.contains("it has ended"), "{reason}");
}

/// Otherwise a peer that needs an answer, such as credit, would wait for ever.
#[test]
fn shm_gives_up_a_peer_that_it_hears_but_cannot_answer() {
    let mut rig = shm();
    rig.send(Class::Data, &[1]).unwrap();
    assert_eq!(rig.drain(), [[1]]);
    let reason = rig.ends[1]
        .connect(PEER, &Address::of_rank(0))
        .unwrap_err()
        .to_string();
    (0..4).for_each(|_| _ = rig.poll());
    assert_eq!(rig.inbox.lost.take(), Some(reason));

    rig.ends.reverse();
    (0..4).for_each(|_| _ = rig.poll());
    assert!(rig.inbox.lost.is_some(), "the sender has noticed");
}

/// The buffers of the requests that have failed are the program's again.
#[test]
fn shm_shuts_a_peer_that_is_given_up_out_of_memory_and_tells_it() {
    for (quitter, other) in [(0, 1), (1, 0)] {
        let mut rig = shm();
        rig.send(Class::Data, &[]).unwrap();
        rig.drain();
        let (mut buffer, mut seen) = ([1u8; 64], [0; 64]);
        let address = buffer.as_mut_ptr().expose_provenance() as u64;
        let mut copy = |link: &mut LinkSet, byte| match other {
            0 => link.write(PEER, address, &[byte; 64]),
            _ => link.read(PEER, address, &mut seen),
        };
        assert!(copy(&mut rig.ends[other], 1).is_ok());
        rig.ends[quitter].disconnect(PEER);
        assert!(copy(&mut rig.ends[other], 2).is_err());
        assert_eq!(std::hint::black_box(buffer), [1; 64]);

        let mut inboxes = [Recorder::default(), Recorder::default()];
        for second in 1..8 {
            for (end, inbox) in rig.ends.iter_mut().zip(&mut inboxes) {
                (end.run_timers(rig.now + Duration::from_secs(second), inbox)).unwrap();
            }
        }
        assert!(inboxes[other].lost.is_some());
    }
}

#[test]
fn tcp_opens_one_connection_whichever_end_calls_and_if_both_do() {
    for (first, second) in [(0, 1), (1, 0)] {
        let ((one, own), (other, theirs)) = (end_with(first, "tcp"), end_with(second, "tcp"));
        let mut both = Rig::new(vec![one, other], &theirs, None);
        both.ends[1].connect(PEER, &own).unwrap();
        both.open();
        for mut rig in [between(first, second, "tcp"), both] {
            for _ in 0..2 {
                rig.send(Class::Data, &[1, 2]).unwrap();
                assert_eq!(rig.drain(), [[1, 2]]);
                rig.ends.reverse();
            }
            assert_eq!(
                [rig.state(0), rig.state(1)],
                [Some(LaneState::Up(1)), Some(LaneState::Up(1))]
            );
        }
    }
}

#[test]
fn tcp_delivers_a_dead_senders_frames_and_then_reports_it() {
    let mut rig = tcp();
    rig.send(Class::Data, &[1, 2]).unwrap();
    rig.ends.remove(0);
    (0..10).for_each(|_| _ = rig.poll());
    assert_eq!(rig.inbox.frames, [[1, 2]]);
    assert_eq!(
        rig.state(0),
        Some(LaneState::Absent(
            "its process ended or shut down".to_owned()
        ))
    );
}

#[test]
fn tcp_opens_no_lane_without_the_key() {
    let (receiver, mut address) = end_with(1, "tcp");
    address.key[15] ^= 1;
    let mut rig = Rig::new(vec![end_with(0, "tcp").0, receiver], &address, None);
    let gives_up = (0..1000).any(|_| {
            rig.now += Duration::from_millis(100);
            rig.ends[0].run_timers(rig.now, &mut rig.inbox).unwrap();
            let is_absent = matches!(rig.state(0), Some(LaneState::Absent(cause)) if cause.contains("does not accept this rank"));
            // Its own clock stands still, so that it never calls back.
            rig.ends[1].run_timers(Instant::now(), &mut rig.inbox).unwrap();
            assert!(!matches!(rig.state(1), Some(LaneState::Up(_))));
            is_absent
        });
    assert!(gives_up, "{:?}", rig.state(0));
}
