//! Several lanes: striping and failover.

use std::time::Duration;

use rucx_params::Config;

use super::harness::{Sim, TICK};
use super::memory::{Form, Memory};
use super::rma;
use crate::link::sim::{Conditions, DETECTION};
use crate::types::completion::SendMode::Standard;
use crate::types::completion::Status;

const BOTH: &[usize] = &[0, 1];

fn pair(lanes: u8, rates: &[f64]) -> Sim {
    let conditions = Conditions {
        lanes,
        max_frame: 32 << 10,
        capacity: 2 << 20,
        ..Conditions::default()
    };
    let sim = Sim::new(2, &Config::default(), conditions, 1);
    sim.network.borrow_mut().rates = rates.to_vec();
    sim
}

/// The virtual seconds that one long message takes.
fn transfer(sim: &mut Sim, form: Form) -> f64 {
    let bytes: Vec<_> = (0..4u32 << 20).map(|index| (index % 251) as u8).collect();
    let start = sim.network.borrow().now;
    let receive = sim.receive(1, Some(0), None, Memory::new(form, &vec![0; bytes.len()]));
    let send = sim.send(0, 1, 7, Standard, Memory::new(form, &bytes));
    for _ in 0..100_000 {
        if sim.is_done(send) && sim.is_done(receive) {
            assert!(sim.result(receive) == bytes);
            return (sim.network.borrow().now - start).as_secs_f64();
        }
        sim.step(10 * TICK, BOTH);
    }
    panic!("it hangs");
}

/// Once the speeds are known.
fn settled_time(rates: &[f64]) -> f64 {
    let mut sim = pair(rates.len() as u8, rates);
    transfer(&mut sim, Form::Contiguous);
    transfer(&mut sim, Form::Contiguous)
}

#[test]
fn lanes_share_a_long_message_by_their_speed() {
    const FAST: f64 = 50e6;
    let alone = settled_time(&[FAST]);
    for rates in [
        &[FAST, FAST][..],
        &[FAST / 3.0, FAST],
        &[FAST, FAST / 10.0],
        &[FAST / 200.0, FAST],
        &[FAST; 3],
    ] {
        let (gain, ideal) = (
            alone / settled_time(rates),
            rates.iter().sum::<f64>() / FAST,
        );
        assert!(gain > 0.93 * ideal && gain > 0.99, "{rates:?} gave {gain}");
    }
}

#[test]
fn a_lane_that_speeds_up_is_found_again() {
    let mut sim = pair(2, &[50e6, 0.2e6]);
    transfer(&mut sim, Form::Contiguous);
    let slow = transfer(&mut sim, Form::Contiguous);
    sim.network.borrow_mut().rates[1] = 50e6;
    assert!((0..60).any(|_| transfer(&mut sim, Form::Contiguous) < 0.6 * slow));
}

#[test]
fn a_failed_lane_gives_one_warning_and_is_used_again_when_it_returns() {
    let mut sim = pair(2, &[50e6, 50e6]);
    let both = transfer(&mut sim, Form::Contiguous);
    for form in [Form::Contiguous, Form::Strided] {
        sim.network.borrow_mut().cut_lane(0, 1, 0);
        transfer(&mut sim, form);
        sim.step(DETECTION, BOTH);
        assert!(transfer(&mut sim, form) > 1.8 * both);
        sim.network.borrow_mut().restore_lane(0, 1, 0);
        sim.step(DETECTION, BOTH);
        assert!(transfer(&mut sim, form) < 1.2 * both);
    }
    let warnings: Vec<_> = std::iter::from_fn(|| sim.engines[0].next_warning()).collect();
    assert_eq!(
        warnings,
        ["lane tcp rail0 to rank 1 failed: the link was cut; going on over the other lanes"]
    );
}

#[test]
fn a_single_lane_needs_no_answer_to_finish_a_send() {
    let mut sim = pair(1, &[]);
    sim.send(0, 1, 7, Standard, Memory::blank(100));
    let close = sim.close(0);
    sim.settle(&[0]);
    assert!(sim.is_done(close));
}

#[test]
fn closing_waits_until_no_copy_is_needed() {
    let mut sim = pair(2, &[]);
    sim.network.borrow_mut().cut_lane(0, 1, 0);
    let send = sim.send(0, 1, 7, Standard, Memory::holding(&[3; 100]));
    let close = sim.close(0);
    assert!(sim.is_done(send));
    sim.step(DETECTION, &[0]);
    sim.settle(&[0]);
    assert_eq!(sim.status(close), &Status::InProgress);
    let receive = sim.receive(1, Some(0), None, Memory::blank(100));
    sim.settle(BOTH);
    assert!(sim.is_done(close));
    assert_eq!(sim.result(receive), [3; 100]);
}

#[test]
fn a_receive_watches_a_peer_that_was_never_spoken_to() {
    let mut sim = pair(1, &[]);
    let peer = sim.endpoint(0, 1);
    sim.engines[0].watch(peer);
    sim.step(TICK, &[0]);
    assert!(sim.engines[0].describe_routes().is_empty());
    sim.step(Duration::from_millis(300), &[0]);
    assert_eq!(
        sim.engines[0].describe_routes(),
        ["reached rank 1 over tcp rail0: 0 bytes sent"]
    );
}

#[test]
fn accesses_happen_once_and_in_order_while_lanes_come_and_go() {
    for seed in 0..300 {
        let safe = (seed % 3) as u8;
        rma::run(seed, 3, |sim, random| {
            let (origin, rail) = (random.usize(..2), (safe + random.u8(1..3)) % 3);
            match random.u8(..6) {
                0 => sim.network.borrow_mut().cut_lane(origin, 2, rail),
                1 | 2 => sim.network.borrow_mut().restore_lane(origin, 2, rail),
                _ => {}
            }
        });
    }
}

#[test]
fn a_lane_that_opens_late_can_take_over() {
    let mut sim = pair(2, &[]);
    sim.network.borrow_mut().withhold_lane(0, 1, 1);
    transfer(&mut sim, Form::Contiguous);
    sim.network.borrow_mut().restore_lane(0, 1, 1);
    sim.settle(BOTH);
    sim.network.borrow_mut().cut_lane(0, 1, 0);
    sim.step(DETECTION, BOTH);
    transfer(&mut sim, Form::Contiguous);
}
