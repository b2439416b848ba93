//! What is known of a call that waits, and how its adapter tells that.

use rucx::raw::Snapshot;
use rucx::raw::collective::{Absence, Collectives, Tag};

use crate::report::Report;

/// What ends a blocked call, in the words of its adapter.
pub trait Explain {
    /// Changes with whatever brings the end nearer that the engine does not see.
    fn digest(&self) -> u64 {
        0
    }

    /// Names the call if the stack does not.
    fn routine(&self) -> &str;

    fn explain(&self, stall: &mut Stall);
}

/// Who must act before a call can end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// By its name.
    Process(u64),
    /// Any other member of the communicator with that context.
    AnyIn(u64),
    /// Any other process of the job.
    Anyone,
    /// Something that only another component knows of.
    Unknown,
}

/// A thread's report of a stall, between its headline and its list of peers.
pub struct Stall {
    pub report: Report,
    /// Otherwise another thread has listed what concerns the whole process.
    pub is_first: bool,
    /// The program's loop may be testing any of the operations.
    pub is_polling: bool,
    /// Without the notices that the members of collectives send each other.
    pub snapshot: Snapshot,
    /// The collectives that have waited long.
    pub absences: Vec<Absence>,
    /// The names of the processes that the report mentions.
    pub peers: Vec<u64>,
    pub needs: Vec<Need>,
    /// Whether one of `needs` is enough.
    pub needs_one: bool,
    /// That of the first thing that it waits for.
    pub context: Option<u64>,
    /// Whether that is a collective.
    pub is_collective: bool,
}

impl Stall {
    pub(super) fn new(
        collectives: &Collectives,
        mut snapshot: Snapshot,
        is_first: bool,
        is_polling: bool,
    ) -> Self {
        (snapshot.unreceived).retain(|it| !Tag::is_notice(it.message.envelope.tag));
        Self {
            report: Report::default(),
            is_first,
            is_polling,
            snapshot,
            absences: collectives.absences(),
            peers: Vec::new(),
            needs: Vec::new(),
            needs_one: is_polling,
            context: None,
            is_collective: false,
        }
    }

    /// The call waits for a collective's absent members.
    pub fn await_absent(&mut self, absence: &Absence) {
        self.report.line(crate::report::WAITS_FOR, &absence.text);
        self.peers.extend(&absence.peers);
        (self.needs).extend(absence.peers.iter().copied().map(Need::Process));
        self.is_collective |= self.context.is_none();
        self.context.get_or_insert(absence.context);
    }
}
