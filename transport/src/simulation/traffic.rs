//! Seeded random traffic under random conditions.

use std::time::Duration;

use rucx_params::Config;

use super::memory::{BLANK, Form, Memory};
use super::{Op, Sim, TICK};
use crate::link::sim::{Conditions, DETECTION};
use crate::request::{SendMode, Status};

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

fn random_sim(random: &mut fastrand::Rng) -> Sim {
    let mut config = Config::default();
    config.rndv_thresh = Some(pick(random, &[0, 100, 9000, usize::MAX]));
    config.single_copy_thresh = Some(pick(random, &[0, 10_000, usize::MAX]));
    config.unexpected_budget = pick(random, &[0, 50_000, 64 << 20]);
    let conditions = Conditions {
        lanes: random.u8(1..=3),
        max_frame: pick(random, &[2048, 5000]),
        capacity: pick(random, &[8000, 40_000]),
        max_delay: Duration::from_micros(pick(random, &[1, 30, 200])),
        denial: pick(random, &[None, Some(0.0), Some(0.0), Some(0.4), Some(1.0)]),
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
fn run(seed: u64, cuts: bool) {
    let random = &mut fastrand::Rng::with_seed(seed);
    let mut sim = random_sim(random);
    let mut transfers: Vec<_> = (0..30).map(|_| random_transfer(random)).collect();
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
        if cuts && sent == cut_at {
            sim.network.borrow_mut().cut(0, 1);
        }
        let awake: Vec<_> = EVERYONE.into_iter().filter(|_| random.bool()).collect();
        (0..pick(random, &[0, 1, 30])).for_each(|_| sim.step(TICK, &awake));
        if cuts && random.u8(..30) == 0 {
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
        sim.step(
            if cuts && round == 200 {
                DETECTION
            } else {
                TICK
            },
            &EVERYONE,
        );
    }
    for transfer in &transfers {
        check(
            &sim,
            transfer,
            cuts && transfer.from + transfer.to == 1,
            seed,
        );
    }
    assert!(cuts || sim.engines.iter().all(|engine| engine.held_bytes() == 0));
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
    (0..1000).for_each(|seed| run(seed, false));
}

#[test]
fn across_a_cut_every_request_is_delivered_or_fails() {
    (1000..1500).for_each(|seed| run(seed, true));
}
