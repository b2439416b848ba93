//! Seeded random traffic under random conditions.

use std::time::Duration;

use rucx_params::Config;

use super::harness::{Op, Sim, TICK};
use super::memory::{BLANK, Form, Memory};
use crate::link::sim::{Conditions, DETECTION};
use crate::types::completion::{SendMode, Status};

const RANKS: usize = 3;
const EVERYONE: [usize; RANKS] = [0, 1, 2];

struct Transfer {
    from: usize,
    to: usize,
    tag: i32,
    bytes: Vec<u8>,
    capacity: usize,
    send: Option<Op>,
    receive: Option<Op>,
}

fn pick<T: Copy>(random: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

/// What happens to the lanes between ranks 0 and 1.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Faults {
    None,
    /// All are cut at one moment.
    Cut,
    /// They are cut and restored at random, except for one.
    Survivable,
    Any,
}

fn random_sim(random: &mut fastrand::Rng, faults: Faults, learns: bool) -> Sim {
    let mut config = Config::default();
    config.rndv_thresh = Some(pick(random, &[0, 100, 9000, usize::MAX]));
    // Only then are there leases.
    config.rndv_thresh.take_if(|_| learns && random.bool());
    config.single_copy_thresh = (!learns).then_some(pick(random, &[0, 10_000, usize::MAX]));
    config.unexpected_budget = pick(random, &[0, 50_000, 64 << 20]);
    let has_lanes = matches!(faults, Faults::Survivable | Faults::Any);
    let conditions = Conditions {
        lanes: random.u8(1 + u8::from(has_lanes)..=3),
        gathering: pick(random, &[0.0, 0.3, 0.8]),
        max_frame: pick(random, &[2048, 5000]),
        capacity: pick(random, &[8000, 40_000]),
        max_delay: Duration::from_micros(pick(random, &[1, 30, 200])),
        denial: pick(
            random,
            &[None, None, Some(0.0), Some(0.0), Some(0.4), Some(1.0)],
        )
        .filter(|_| !has_lanes),
        rdma_failure: pick(random, &[None, None, Some(0.0), Some(0.4)]),
    };
    Sim::new(RANKS, &config, conditions, random.u64(..))
}

fn random_transfer(random: &mut fastrand::Rng) -> Transfer {
    let longest = pick(random, &[0, 40, 40, 3000, 20_000, 20_000, 90_000, 300_000]);
    let mut bytes = vec![0; random.usize(..=longest)];
    random.fill(&mut bytes);
    let short = random.usize(..=bytes.len());
    Transfer {
        from: random.usize(..RANKS),
        to: random.usize(..RANKS),
        tag: random.i32(0..3),
        capacity: pick(random, &[bytes.len(), bytes.len(), bytes.len() + 9, short]),
        bytes,
        send: None,
        receive: None,
    }
}

/// Sends and receives are each started in the order of the list, so MPI's rules pair them as the
/// list does, even where a receive leaves the tag open. Ranks progress at random between starts.
fn run(seed: u64, faults: Faults) {
    run_transfers(seed, faults, false);
}

/// With `learns`, there are enough of one length and route for the ways of copying to be tried.
fn run_transfers(seed: u64, faults: Faults, learns: bool) -> Sim {
    let random = &mut fastrand::Rng::with_seed(seed);
    let mut sim = random_sim(random, faults, learns);
    let cuts = matches!(faults, Faults::Cut | Faults::Any);
    let lanes = sim.network.borrow().lane_count();
    let safe = (faults == Faults::Survivable).then(|| random.u8(..lanes));
    let disturb = |sim: &Sim, random: &mut fastrand::Rng| {
        let (rail, mut network) = (random.u8(..lanes), sim.network.borrow_mut());
        match random.u8(..3) {
            _ if matches!(faults, Faults::None | Faults::Cut) || Some(rail) == safe => {}
            0 => network.cut_lane(0, 1, rail),
            _ => network.restore_lane(0, 1, rail),
        }
    };
    let count = if learns { 600 } else { 30 };
    let mut transfers: Vec<_> = (0..count).map(|_| random_transfer(random)).collect();
    for transfer in transfers.iter_mut().filter(|_| learns) {
        transfer
            .bytes
            .resize(random.usize(9000..16_000), transfer.tag as u8);
        (transfer.from, transfer.to, transfer.capacity) = (0, 1, random.usize(9000..20_000));
    }
    let (mut sent, mut posted) = (0, 0);
    let (cut_at, send_share) = (
        random.usize(..transfers.len()),
        pick(random, &[0.1, 0.5, 0.9]),
    );
    while sent.min(posted) < transfers.len() {
        let form = pick(
            random,
            &[
                Form::Contiguous,
                Form::Contiguous,
                Form::Strided,
                Form::Custom,
            ],
        );
        if random.f64() < send_share {
            let Some(next) = transfers.get_mut(sent) else {
                continue;
            };
            let mode = if random.u8(..4) == 0 {
                SendMode::Synchronous
            } else {
                SendMode::Standard
            };
            next.send = Some(sim.send(
                next.from,
                next.to,
                next.tag,
                mode,
                Memory::new(form, &next.bytes),
            ));
            sent += 1;
        } else {
            let Some(next) = transfers.get_mut(posted) else {
                continue;
            };
            let (tag, memory) = (
                random.bool().then_some(next.tag),
                Memory::new(form, &vec![BLANK; next.capacity]),
            );
            next.receive = Some(sim.receive(next.to, Some(next.from), tag, memory));
            posted += 1;
        }
        if random.u8(..4) == 0 {
            disturb(&sim, random);
        }
        if faults == Faults::Cut && sent == cut_at {
            sim.network.borrow_mut().cut(0, 1);
        }
        let awake: Vec<_> = EVERYONE.into_iter().filter(|_| random.bool()).collect();
        (0..pick(random, &[0, 1, 30])).for_each(|_| sim.step(TICK, &awake));
        // A trial needs messages with none ahead of them.
        if learns && random.bool() {
            (0..60).for_each(|_| sim.step(TICK, &EVERYONE));
        }
        if faults != Faults::None && random.u8(..30) == 0 {
            sim.step(DETECTION, &EVERYONE);
        }
    }
    for round in 0.. {
        if sim
            .operations
            .iter()
            .all(|tracked| tracked.request.is_none())
        {
            break;
        }
        assert!(round < 100_000, "seed {seed} hangs");
        if round < 2000 && round % 20 == 0 {
            disturb(&sim, random);
        }
        let skips_ahead = faults != Faults::None && round % 200 == 199;
        sim.step(if skips_ahead { DETECTION } else { TICK }, &EVERYONE);
    }
    for transfer in &transfers {
        check(
            &sim,
            transfer,
            cuts && transfer.from + transfer.to == 1,
            seed,
        );
    }
    assert!(
        cuts || sim
            .engines
            .iter()
            .all(|engine| engine.unexpected_bytes() == 0)
    );
    sim
}

fn check(sim: &Sim, transfer: &Transfer, may_fail: bool, seed: u64) {
    let (send, receive) = (transfer.send.unwrap(), transfer.receive.unwrap());
    let failed = |op| may_fail && matches!(sim.status(op), Status::Failed(_));
    assert!(
        sim.is_done(send) || failed(send),
        "seed {seed}: {:?}",
        sim.status(send)
    );
    let (len, capacity) = (transfer.bytes.len(), transfer.capacity);
    let message = match sim.status(receive) {
        Status::Done(message) if len <= capacity => message,
        Status::Truncated(message) if len > capacity => message,
        _ if failed(receive) => return,
        other => panic!("seed {seed}: {other:?} for {len} bytes into {capacity}"),
    };
    let seen = (
        message.envelope.source as usize,
        message.envelope.tag,
        message.len,
    );
    assert_eq!(seen, (transfer.from, transfer.tag, len), "seed {seed}");
    let mut expected = transfer.bytes.clone();
    expected.resize(capacity, BLANK);
    assert!(sim.result(receive) == expected, "seed {seed}: wrong bytes");
}

#[test]
fn every_message_arrives_whole_and_in_order() {
    (0..1000).for_each(|seed| run(seed, Faults::None));
}

#[test]
fn every_message_arrives_whole_whichever_way_is_tried_or_chosen() {
    let sims = (4000..4060).map(|seed| run_transfers(seed, Faults::None, true));
    let choices = sims.flat_map(|sim| Vec::from_iter(sim.engines[1].choices()));
    let ways = std::collections::BTreeSet::from_iter(choices.map(|choice| choice.way));
    assert_eq!(ways.len(), 3, "{ways:?}");
}

#[test]
fn across_a_cut_every_request_is_delivered_or_fails() {
    (1000..1500).for_each(|seed| run(seed, Faults::Cut));
}

#[test]
fn while_one_lane_lasts_every_message_arrives_once_and_in_order() {
    (2000..3000).for_each(|seed| run(seed, Faults::Survivable));
}

#[test]
fn under_any_faults_every_request_is_delivered_or_fails() {
    (3000..4000).for_each(|seed| run(seed, Faults::Any));
}
