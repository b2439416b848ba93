//! What OpenSHMEM adds to the report of a call that has waited for `stall_timeout` with nothing moving.

use rucx::raw::{Pending, Snapshot, UnexpectedInfo};
use rucx_ompi::process;
use rucx_runtime::report::{Report, Shortlist, WAITS_FOR, counted};
use rucx_runtime::{Context, Explain, Need, Stall};

use crate::sleep::Trigger;

pub const ANY_ROUTINE: &str = "an OpenSHMEM call";

/// What a blocked call waits for. It is asked only in a long wait.
pub trait Awaited: Copy {
    fn trigger(self) -> Trigger;

    /// Changes with the stores that bring the end nearer, of which the engine sees nothing.
    fn digest(self) -> u64 {
        0
    }

    /// The routine to name if the stack shows none.
    fn routine(self) -> &'static str {
        ANY_ROUTINE
    }

    /// Adds what is missing to a stall's report, and returns the names of the processes that owe it.
    fn report(self, report: &mut Report, engine: &Snapshot) -> Vec<u64>;
}

/// An access, a flush or a collective's message, with the routine that it is likely to be for.
#[derive(Clone, Copy)]
pub struct Operation(pub &'static str);

impl Awaited for Operation {
    fn trigger(self) -> Trigger {
        Trigger::Engine
    }

    fn routine(self) -> &'static str {
        self.0
    }

    fn report(self, report: &mut Report, engine: &Snapshot) -> Vec<u64> {
        let operations = engine.pending.iter().map(|&(pending, _)| pending);
        let ours: Shortlist<_> = operations.filter(|one| is_ours(one.context())).collect();
        report.list(WAITS_FOR, &ours, |one| pending(one, &engine.unreceived));
        let mut peers: Vec<_> = ours.shown().filter_map(Pending::peer).collect();
        let mut lagging = engine.lagging.clone();
        lagging.retain(|target| !peers.contains(target));
        if !lagging.is_empty() {
            let targets = list_pes(lagging.iter().copied().map(process::rank_of));
            let text = format!("{targets} to serve puts, gets or atomics");
            report.line(WAITS_FOR, text);
        }
        peers.extend(lagging);
        peers
    }
}

fn is_ours(context: u64) -> bool {
    !Context::decode(context).is_mpi()
}

fn pending(pending: &Pending, unreceived: &[UnexpectedInfo]) -> String {
    let pe = pending.peer().map_or(0, process::rank_of);
    let collective = Context::decode(pending.context());
    let (verb, len) = match *pending {
        Pending::Send { message, .. } => ("take", message.len),
        Pending::Posted { room, .. } => ("send", room),
        Pending::Receiving { message, .. } => ("finish sending", message.len),
    };
    let text = format!("PE {pe} to {verb} {} of", counted(len, "byte"));
    let is_near_miss = |unexpected: &&UnexpectedInfo| {
        Some(unexpected.from) == pending.peer()
            && unexpected.message.envelope.context != pending.context()
    };
    match unreceived.iter().find(is_near_miss) {
        Some(unexpected) => format!(
            "{text} {collective}; near miss, same PE in another collective: {}",
            arrived(unexpected)
        ),
        None => format!("{text} {collective}"),
    }
}

fn arrived(unexpected: &UnexpectedInfo) -> String {
    format!(
        "{} from PE {} of {}",
        counted(unexpected.message.len, "byte"),
        unexpected.message.envelope.source,
        Context::decode(unexpected.message.envelope.context)
    )
}

pub fn list_pes(numbers: impl Iterator<Item = u32>) -> String {
    let list: Shortlist<_> = numbers.collect();
    list.joined(|pe| format!("PE {pe}"))
}

/// Adds the collectives' messages that nothing has matched, whatever the call waits for.
pub struct Explanation<A>(pub A);

impl<A: Awaited> Explain for Explanation<A> {
    fn digest(&self) -> u64 {
        self.0.digest()
    }

    fn routine(&self) -> &str {
        self.0.routine()
    }

    fn explain(&self, stall: &mut Stall) {
        (stall.snapshot.unreceived)
            .retain(|unexpected| is_ours(unexpected.message.envelope.context));
        let absences = std::mem::take(&mut stall.absences);
        for absence in absences.iter().filter(|absence| is_ours(absence.context)) {
            stall.await_absent(absence);
        }
        let owing = self.0.report(&mut stall.report, &stall.snapshot);
        // A collective's absence says better who is needed.
        if !stall.is_collective {
            stall.needs.extend(owing.iter().copied().map(Need::Process));
            stall.needs.extend(owing.is_empty().then_some(Need::Anyone));
        }
        stall.peers.extend(owing);
        if stall.is_first {
            let unmatched = stall.snapshot.unreceived.iter().copied().collect();
            stall.report.list("unmatched", &unmatched, arrived);
        }
    }
}
