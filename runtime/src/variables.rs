//! The main counters, as performance variables of MPI's tool interface.

use std::ffi::c_int;

use rucx::raw::{Backlog, Tally};
use rucx_ompi::component::{Variable, VariableClass as Class};

use crate::attachment::with_runtime;
use crate::recorder;

struct Counts {
    sent: Tally,
    received: Tally,
    backlog: Option<Backlog>,
}

type Read = fn(&Counts) -> u64;

const fn variable(name: &'static str, class: Class, help: &'static str) -> Variable {
    Variable { name, class, help }
}

const VARIABLES: [(Variable, Read); 8] = [
    (
        variable(
            "sent_messages",
            Class::Counter,
            "Messages and accesses that this rank has sent on any link",
        ),
        |counts| counts.sent.messages,
    ),
    (
        variable("sent_bytes", Class::Aggregate, "Their payload"),
        |counts| counts.sent.bytes,
    ),
    (
        variable(
            "received_messages",
            Class::Counter,
            "Messages and accesses that this rank has received on any link",
        ),
        |counts| counts.received.messages,
    ),
    (
        variable("received_bytes", Class::Aggregate, "Their payload"),
        |counts| counts.received.bytes,
    ),
    (
        variable(
            "unexpected_messages",
            Class::Level,
            "Messages that have arrived and wait for their receives",
        ),
        |counts| counts.backlog.map_or(0, |backlog| backlog.messages as u64),
    ),
    (
        variable(
            "unexpected_bytes",
            Class::Level,
            "What they take of pml_rucx_unexpected_budget",
        ),
        |counts| counts.backlog.map_or(0, |backlog| backlog.bytes as u64),
    ),
    (
        variable(
            "communication_time",
            Class::Timer,
            "Nanoseconds inside communication, if pml_rucx_report is set",
        ),
        |_| recorder::running().map_or(0, |recorder| recorder.inside()),
    ),
    (
        variable("waiting_time", Class::Timer, "Those of them in long waits"),
        |_| recorder::running().map_or(0, |recorder| recorder.waiting()),
    ),
];

pub fn variables() -> impl Iterator<Item = Variable> {
    VARIABLES.into_iter().map(|(variable, _)| variable)
}

/// The value of the variable at that place in [`variables`]. A tool may ask on any thread, and while MPI is
/// not running, when all are 0.
pub extern "C" fn read_variable(index: c_int) -> u64 {
    let counts = with_runtime(|runtime| runtime.worker().visit_counts()).flatten();
    counts.map_or(0, |(stats, backlog)| {
        let [sent, received] = stats.totals();
        VARIABLES[index as usize].1(&Counts {
            sent,
            received,
            backlog,
        })
    })
}
