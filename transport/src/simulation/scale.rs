//! What peers cost that are known and never spoken to.

use rucx_params::Config;

use super::harness::{Sim, TICK};
use super::memory::Memory;
use crate::link::sim::Conditions;
use crate::sys::heap;
use crate::types::completion::SendMode::Standard;

/// The neighbours of a block in a cube.
const ACTIVE: usize = 26;
const KNOWN: usize = 100_000;
const POLLS: usize = 1000;
/// A record and an address, and the slack of tables that grow by doubling. No buffer would fit.
const MOST_BYTES_A_PEER: usize = 1536;

/// `bench/instructions` counts each call of this, by its name.
#[inline(never)]
fn poll_idly(sim: &mut Sim) {
    (0..POLLS).for_each(|_| sim.step(TICK, &[0]));
}

/// The bytes that are held once rank 0, which knows so many peers, has traded messages with a few.
fn bytes_among(known: usize) -> usize {
    heap::start_counting();
    let ranks: Vec<_> = (0..=ACTIVE).collect();
    let mut sim = Sim::new(ranks.len(), &Config::default(), Conditions::default(), 1);
    // The active peers lie spread among the others, as they would in a job.
    for active in 1..=ACTIVE {
        sim.endpoint(0, active);
        for idle in (ACTIVE + active..=known).step_by(ACTIVE) {
            sim.endpoint(0, idle);
        }
    }
    let mut receives = Vec::new();
    for (from, to) in (1..=ACTIVE).flat_map(|peer| [(0, peer), (peer, 0)]) {
        let payload = [from as u8, to as u8];
        sim.send(from, to, 7, Standard, Memory::holding(&payload));
        receives.push((sim.receive(to, Some(from), None, Memory::blank(2)), payload));
    }
    sim.run_until(&ranks, |sim| {
        receives.iter().all(|&(op, _)| sim.is_done(op))
    });
    for (receive, payload) in receives {
        assert_eq!(sim.result(receive), payload);
    }
    poll_idly(&mut sim);
    assert!(sim.engines[0].find_endpoint(known as u64).is_some());
    assert_eq!(sim.engines[0].describe_routes().len(), ACTIVE);

    let closes: Vec<_> = ranks.iter().map(|&rank| sim.close(rank)).collect();
    sim.run_until(&ranks, |sim| closes.iter().all(|&op| sim.is_done(op)));
    heap::live()
}

#[test]
fn idle_peers_take_little_memory_and_no_connection() {
    let (few, many) = (bytes_among(ACTIVE), bytes_among(KNOWN));
    let each = (many - few) / (KNOWN - ACTIVE);
    println!("{each} bytes for each idle peer; {POLLS} polls among {ACTIVE}, then {KNOWN} peers");
    assert!(each <= MOST_BYTES_A_PEER, "{each}");
}
