//! The main counters, as performance variables of MPI's tool interface.
//!
//! Open MPI subtracts a handle's first value from each later one, so the sums never fall, even when MPI ends.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rucx::raw::{Backlog, Stats};
use rucx_ompi::component::Variable;
use rucx_ompi::component::VariableClass::{self, Aggregate, Counter, Level, Timer};

use crate::recorder;

const fn variable(name: &'static str, class: VariableClass, help: &'static str) -> Variable {
    Variable { name, class, help }
}

/// The engine's sums, its levels, and the report's times.
#[rustfmt::skip]
pub const VARIABLES: [Variable; SUMS + LEVELS + 2] = [
    variable("sent_messages", Counter, "Messages and accesses that this rank has sent on any link"),
    variable("sent_bytes", Aggregate, "The payload of the messages and accesses sent"),
    variable("received_messages", Counter, "Messages and accesses that this rank has received on any link"),
    variable("received_bytes", Aggregate, "The payload of the messages and accesses received"),
    variable("unexpected_messages", Level, "Messages that have arrived and wait for their receives"),
    variable("unexpected_bytes", Level, "What those messages take of pml_rucx_unexpected_budget"),
    variable("communication_time", Timer, "Nanoseconds that the main thread has spent inside communication, if pml_rucx_report is set"),
    variable("waiting_time", Timer, "The part of that time that was spent in long waits"),
];
const SUMS: usize = 4;
const LEVELS: usize = 2;

static LATEST: [AtomicU64; SUMS + LEVELS] = [const { AtomicU64::new(0) }; SUMS + LEVELS];
/// The sums of the engines that have ended.
static RETIRED: [AtomicU64; SUMS] = [const { AtomicU64::new(0) }; SUMS];

pub(crate) fn update(stats: &Stats, backlog: Option<Backlog>) {
    let sums = (stats.totals().into_iter()).flat_map(|tally| [tally.messages, tally.bytes]);
    let sums = (sums.zip(&RETIRED)).map(|(sum, retired)| sum.wrapping_add(retired.load(Relaxed)));
    let levels = backlog.map_or([0; LEVELS], |it| [it.messages as u64, it.bytes as u64]);
    for (latest, value) in LATEST.iter().zip(sums.chain(levels)) {
        latest.store(value, Relaxed);
    }
}

/// For an engine that ends, and that no tool can reach any more.
pub(crate) fn retire(stats: &Stats) {
    update(stats, None);
    for (retired, latest) in RETIRED.iter().zip(&LATEST) {
        retired.store(latest.load(Relaxed), Relaxed);
    }
}

pub(crate) fn value(index: usize) -> u64 {
    match LATEST.get(index) {
        Some(latest) => latest.load(Relaxed),
        None => recorder::times()[index - LATEST.len()],
    }
}
