//! One promise each.

use rucx_params::{Config, LinkKind};

use super::harness::{CONTEXT, Sim, TICK};
use super::memory::{Form, Memory};
use crate::link::sim::{Conditions, DETECTION};
use crate::link::{Class, Lane, Link};
use crate::proto::snapshot::{Pending, SendState};
use crate::types::address::Address;
use crate::types::completion::SendMode::{Standard, Synchronous};
use crate::types::completion::Status;
use crate::types::envelope::{Pattern, Revocation};
use crate::types::error::Error;

const BOTH: &[usize] = &[0, 1];
const LONG: usize = 200_000;

/// Eager messages can be longer than a lane holds.
fn config() -> Config {
    let mut config = Config::default();
    config.rndv_thresh = Some(32 << 10);
    config
}

fn ranks(count: usize) -> Sim {
    Sim::new(count, &config(), Conditions::default(), 1)
}

fn pair_with_shared_memory() -> Sim {
    let conditions = Conditions {
        denial: Some(0.0),
        ..Conditions::default()
    };
    let mut config = Config::default();
    config.single_copy_thresh = Some(usize::MAX);
    Sim::new(2, &config, conditions, 1)
}

fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|index| (index % 251) as u8).collect()
}

#[test]
fn a_synchronous_send_ends_only_after_its_match() {
    for len in [0, 8, 20_000, LONG] {
        let mut sim = ranks(2);
        let send = sim.send(0, 1, 7, Synchronous, Memory::holding(&pattern(len)));
        sim.settle(BOTH);
        assert_eq!(sim.status(send), &Status::InProgress);
        let receive = sim.receive(1, None, None, Memory::blank(len));
        sim.settle(BOTH);
        assert!(sim.is_done(send));
        assert_eq!(sim.result(receive), pattern(len));
    }
}

#[test]
fn a_receiver_finishes_while_the_sender_computes() {
    for form in [Form::Contiguous, Form::Strided] {
        let mut sim = pair_with_shared_memory();
        let send = sim.send(0, 1, 7, Standard, Memory::holding(&pattern(LONG)));
        let receive = sim.receive(1, Some(0), Some(7), Memory::new(form, &vec![0; LONG]));
        // The sender leaves in the middle of the pipeline.
        (0..8).for_each(|_| sim.step(TICK, BOTH));
        assert_eq!(sim.status(receive), &Status::InProgress);
        sim.settle(&[1]);
        assert_eq!(sim.result(receive), pattern(LONG));
        sim.settle(&[0]);
        assert!(sim.is_done(send));
    }
}

#[test]
fn a_sender_finishes_while_the_receiver_computes() {
    for form in [Form::Contiguous, Form::Strided, Form::Custom] {
        let mut sim = pair_with_shared_memory();
        let send = sim.send(0, 1, 7, Standard, Memory::new(form, &pattern(LONG)));
        sim.settle(BOTH);
        let receive = sim.receive(1, Some(0), Some(7), Memory::blank(LONG));
        // Eager messages behind it fill the lane as well.
        (0..10).for_each(|_| _ = sim.send(0, 1, 8, Standard, Memory::blank(3000)));
        sim.settle(&[0]);
        assert!(sim.is_done(send));
        sim.settle(&[1]);
        assert_eq!(sim.result(receive), pattern(LONG));
    }
}

#[test]
fn floods_stop_at_the_budget_and_every_sender_keeps_its_minimum() {
    const BUDGET: usize = 1 << 20;
    const MINIMUM: usize = 64 << 10;
    let mut config = config();
    config.unexpected_budget = BUDGET;
    let mut sim = Sim::new(3, &config, Conditions::default(), 1);
    let flood: Vec<_> = (0..400)
        .map(|n| sim.send(1, 0, 7, Standard, Memory::holding(&[n as u8; 4000])))
        .collect();
    sim.settle(BOTH);
    let held = sim.engines[0].unexpected_bytes();
    assert!(
        (BUDGET * 9 / 10..=BUDGET + MINIMUM).contains(&held),
        "{held} bytes wait"
    );
    assert_eq!(
        flood.iter().filter(|&&send| sim.is_done(send)).count(),
        held / 4000
    );

    let latecomer = sim.send(2, 0, 8, Standard, Memory::blank(30_000));
    sim.settle(&[0, 1, 2]);
    assert!(sim.is_done(latecomer));

    let receives: Vec<_> = (0..400)
        .map(|_| sim.receive(0, Some(1), None, Memory::blank(4000)))
        .collect();
    sim.settle(BOTH);
    for (n, &receive) in receives.iter().enumerate() {
        assert_eq!(sim.result(receive), [n as u8; 4000]);
    }
    let afterwards: Vec<_> = (0..200)
        .map(|_| sim.send(1, 0, 7, Standard, Memory::blank(4000)))
        .collect();
    sim.settle(BOTH);
    assert!(
        afterwards.iter().all(|&send| sim.is_done(send)),
        "the credit came back"
    );
}

#[test]
fn a_cut_fails_what_names_that_peer_and_nothing_else() {
    let mut sim = ranks(3);
    sim.send(1, 0, 3, Standard, Memory::holding(&[1, 2]));
    let send = sim.send(0, 1, 7, Standard, Memory::blank(LONG));
    let named = sim.receive(0, Some(1), Some(7), Memory::blank(8));
    let wildcard = sim.receive(0, None, Some(7), Memory::blank(1));
    sim.settle(BOTH);
    sim.network.borrow_mut().cut(0, 1);
    sim.step(DETECTION, BOTH);
    assert_eq!(
        sim.failure(named),
        "lost rank 1 on link tcp: the link was cut, on rail0"
    );
    assert_eq!(sim.failure(send), sim.failure(named));

    let earlier = sim.receive(0, Some(1), Some(3), Memory::blank(2));
    assert_eq!(sim.result(earlier), [1, 2]);
    let later = sim.receive(0, Some(1), Some(3), Memory::blank(2));
    assert_eq!(sim.failure(later), sim.failure(named));
    sim.send(2, 0, 7, Standard, Memory::holding(&[9]));
    sim.settle(&[0, 2]);
    assert_eq!(sim.result(wildcard), [9]);
}

#[test]
fn a_cancelled_receive_leaves_the_message_to_the_next() {
    let mut sim = ranks(2);
    let first = sim.receive(1, Some(0), Some(7), Memory::blank(1));
    let second = sim.receive(1, Some(0), Some(7), Memory::blank(1));
    let request = sim.operations[first.0].request.unwrap();
    sim.engines[1].cancel(request);
    sim.send(0, 1, 7, Standard, Memory::holding(&[4]));
    sim.settle(BOTH);
    assert_eq!(sim.status(first), &Status::Cancelled);
    assert_eq!(sim.result(second), [4]);
}

#[test]
fn a_worker_with_a_lost_ones_name_is_a_new_peer() {
    let mut sim = ranks(2);
    let (old, mut address) = (sim.endpoint(0, 1), Address::of_rank(1));
    sim.engines[0].give_up(old, "it has ended");
    address.key[0] ^= 1;
    let new = sim.engines[0].add_endpoint(address.clone());
    assert_ne!(new, old);
    assert_eq!(sim.engines[0].find_endpoint(address.name), Some(new));
    assert_eq!(
        sim.engines[0].probe(Pattern::new(CONTEXT, None, None), Some(new)),
        Ok(None)
    );
}

#[test]
fn a_dropped_context_declines_its_messages_and_forgets_them() {
    let mut sim = ranks(2);
    sim.send(0, 1, 7, Standard, Memory::blank(8));
    let long = sim.send(0, 1, 7, Standard, Memory::blank(LONG));
    sim.settle(BOTH);
    // This one is declined before it has wholly left.
    let partial = sim.send(0, 1, 7, Synchronous, Memory::blank(30_000));
    sim.settle(&[1]);
    sim.engines[1].drop_context(CONTEXT);
    let receive = sim.receive(1, None, None, Memory::blank(1));
    sim.send(0, 1, 9, Standard, Memory::holding(&[6]));
    sim.settle(BOTH);
    assert!(sim.failure(long).starts_with("rank 1 will never receive"));
    assert_eq!(sim.failure(partial), sim.failure(long));
    assert_eq!(sim.result(receive), [6]);
}

#[test]
fn closing_finishes_matched_sends_and_never_waits_for_unmatched_ones() {
    let mut sim = ranks(2);
    let receive = sim.receive(1, Some(0), Some(1), Memory::blank(LONG));
    sim.send(0, 1, 1, Standard, Memory::holding(&pattern(LONG)));
    let orphans =
        [(0, 1), (1, 0)].map(|(from, to)| sim.send(from, to, 2, Standard, Memory::blank(LONG)));
    let closes = [sim.close(0), sim.close(1)];
    assert_eq!(sim.status(closes[0]), &Status::InProgress);
    sim.settle(BOTH);
    assert!(closes.iter().all(|&close| sim.is_done(close)));
    assert!(
        orphans
            .iter()
            .all(|&send| sim.failure(send).contains("will never receive"))
    );
    assert_eq!(sim.result(receive), pattern(LONG));
}

#[test]
fn a_malformed_frame_fails_its_sender_by_name() {
    let mut sim = ranks(2);
    sim.send(0, 1, 1, Standard, Memory::blank(0));
    let receive = sim.receive(1, Some(0), Some(7), Memory::blank(8));
    let (to, lane) = (sim.endpoint(0, 1), Lane::buffered(LinkKind::Tcp, 0));
    sim.engines[0]
        .link()
        .send(to, lane, Class::Data, 3, |room| room.len())
        .unwrap();
    sim.settle(BOTH);
    assert_eq!(
        sim.failure(receive),
        "rank 0 broke the wire protocol: a malformed frame"
    );
}

#[test]
fn idle_senders_leave_half_the_budget_to_a_flood() {
    const IDLE: usize = 40;
    let mut config = config();
    config.unexpected_budget = 8 << 20;
    let conditions = Conditions {
        capacity: 1 << 20,
        ..Conditions::default()
    };
    let mut sim = Sim::new(2 + IDLE, &config, conditions, 1);
    for rank in 2..2 + IDLE {
        sim.receive(0, Some(rank), None, Memory::blank(20_000));
        sim.send(rank, 0, 7, Standard, Memory::blank(20_000));
    }
    sim.settle(&[0]);
    (0..140).for_each(|_| _ = sim.send(1, 0, 7, Standard, Memory::blank(30_000)));
    sim.settle(BOTH);
    assert_eq!(sim.engines[0].unexpected_bytes(), 140 * 30_000);
}

#[test]
fn a_snapshot_tells_how_far_each_message_has_come() {
    let mut config = config();
    config.unexpected_budget = 0;
    let mut sim = Sim::new(2, &config, Conditions::default(), 1);
    let send = |sim: &mut Sim, tag, mode, len| sim.send(0, 1, tag, mode, Memory::blank(len));
    let sends = |sim: &mut Sim| {
        let pending = sim.engines[0].snapshot().pending.into_iter();
        let states = pending.map(|(pending, _)| match pending {
            Pending::Send { message, state, .. } => (message.envelope.tag, state),
            other => panic!("{other:?} is no send"),
        });
        let mut states: Vec<_> = states.collect();
        states.sort_by_key(|&(tag, _)| tag);
        states
    };
    send(&mut sim, 1, Standard, LONG);
    send(&mut sim, 2, Synchronous, 8);
    for tag in 3..=5 {
        send(&mut sim, tag, Standard, 30_000);
    }
    sim.settle(&[0]);
    assert_eq!(sends(&mut sim).last(), Some(&(5, SendState::Queued)));
    assert_eq!(sim.engines[0].snapshot().lagging, [1]);

    sim.settle(BOTH);
    let second = Pattern::new(CONTEXT, None, Some(2));
    sim.engines[1].probe_and_match(second, None).unwrap();
    let arrived = sim.engines[1].snapshot().unreceived.into_iter();
    let arrived = arrived.map(|one| {
        (
            one.message.envelope.tag,
            one.holds_up_sender,
            one.is_reserved,
        )
    });
    let expected = [
        (1, true, false),
        (3, false, false),
        (4, false, false),
        (5, true, false),
        (2, true, true),
    ];
    assert_eq!(arrived.collect::<Vec<_>>(), expected);
    let unmatched = [(2, SendState::Unmatched), (5, SendState::OverBudget)];
    assert_eq!(sends(&mut sim)[1..], unmatched);
    assert_eq!(sends(&mut sim)[0], (1, SendState::Unmatched));

    sim.receive(1, Some(0), Some(1), Memory::blank(LONG));
    sim.settle(&[0]);
    assert_eq!(sends(&mut sim)[0], (1, SendState::Matched));
}

#[test]
fn a_bar_declines_the_messages_that_it_covers_until_it_is_lifted() {
    extern "C" fn is_odd(tag: i32) -> bool {
        tag % 2 == 1
    }
    let mut sim = Sim::new(2, &Config::default(), Conditions::default(), 1);
    let send = |sim: &mut Sim, tag, mode, len| sim.send(0, 1, tag, mode, Memory::blank(len));
    let mut revoked = vec![send(&mut sim, 1, Standard, LONG)];
    let spared = send(&mut sim, 2, Standard, LONG);
    sim.settle(BOTH);
    sim.engines[1].set_revocation(CONTEXT, Some(Revocation::new(is_odd, 77)));
    revoked.push(send(&mut sim, 3, Synchronous, 9000));
    send(&mut sim, 5, Standard, 8);
    sim.settle(BOTH);
    for op in revoked {
        assert_eq!(
            sim.status(op),
            &Status::failed(&Error::Revoked { code: 77 })
        );
    }
    sim.engines[1].set_revocation(CONTEXT, None);
    let later = send(&mut sim, 7, Synchronous, 8);
    sim.settle(BOTH);
    for len in [LONG, 8] {
        sim.receive(1, Some(0), None, Memory::blank(len));
    }
    sim.settle(BOTH);
    assert!(sim.is_done(spared) && sim.is_done(later));
    assert_eq!(sim.engines[1].unexpected_bytes(), 0);
}
