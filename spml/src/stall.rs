//! The report of a call that has waited for `stall_timeout` with nothing moving.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use rucx::raw::{Backoff, Pending, Snapshot, UnexpectedInfo};
use rucx_ompi::process;
use rucx_ompi::report::{Report, Shortlist, StallReport, counted};

use crate::collectives::{self, FlagBarrier};
use crate::job::Job;
use crate::watch::Words;

pub const ANY_ROUTINE: &str = "an OpenSHMEM call";
const WAITS_FOR: &str = "waits for";
/// A wait that is shorter is not looked into.
pub const LONG_WAIT: Duration = Duration::from_millis(100);

/// What ends a blocked call.
#[derive(Clone, Copy)]
pub enum Awaited<'a> {
    Words(Words),
    /// With its round.
    Barrier(&'a FlagBarrier, u32),
    /// An access, a flush or a collective's message, with the routine that it is likely to be for.
    Operation(&'static str),
}

impl Awaited<'_> {
    /// Changes with the stores that bring the end nearer, of which the engine sees nothing.
    fn digest(self) -> u64 {
        let mut hasher = DefaultHasher::new();
        match self {
            Self::Words(words) => words
                .watched()
                .for_each(|at| words.read(at).hash(&mut hasher)),
            Self::Barrier(barrier, _) => barrier.absent().count().hash(&mut hasher),
            Self::Operation(_) => {}
        }
        hasher.finish()
    }
}

/// What one blocked call remembers between its looks.
#[derive(Default)]
pub struct StallTimer {
    digest: Option<u64>,
    has_reported: bool,
}

fn pending(pending: &Pending, unreceived: &[UnexpectedInfo]) -> String {
    let pe = pending.peer().map_or(0, process::rank_of);
    let collective = collectives::describe(pending.context());
    let text = match *pending {
        Pending::Send { message, .. } => {
            format!("PE {pe} to take {} of", counted(message.len, "byte"))
        }
        Pending::Posted { room, .. } => format!("PE {pe} to send {} of", counted(room, "byte")),
        Pending::Receiving { message, .. } => {
            format!(
                "PE {pe} to finish sending {} of",
                counted(message.len, "byte")
            )
        }
    };
    let is_near_miss = |held: &&UnexpectedInfo| {
        Some(held.from) == pending.peer() && held.message.envelope.context != pending.context()
    };
    match unreceived.iter().find(is_near_miss) {
        Some(held) => format!(
            "{text} {collective}; near miss, same PE in another collective: {}",
            arrived(held)
        ),
        None => format!("{text} {collective}"),
    }
}

fn arrived(held: &UnexpectedInfo) -> String {
    format!(
        "{} from PE {} of {}",
        counted(held.message.len, "byte"),
        held.message.envelope.source,
        collectives::describe(held.message.envelope.context)
    )
}

fn pes(numbers: impl Iterator<Item = u32>) -> String {
    let list: Shortlist<_> = numbers.collect();
    list.joined(|pe| format!("PE {pe}"))
}

impl Job {
    /// For a call that has been idle for [`LONG_WAIT`].
    #[cold]
    #[inline(never)]
    pub fn keep_vigil(&self, vigil: &mut StallTimer, backoff: &mut Backoff, awaited: Awaited) {
        let Some(timeout) = self.stall_timeout.filter(|_| !vigil.has_reported) else {
            return;
        };
        let digest = awaited.digest();
        if vigil
            .digest
            .replace(digest)
            .is_some_and(|last| last != digest)
        {
            *backoff = Backoff::default();
        } else if backoff.has_lasted(timeout) {
            vigil.has_reported = true;
            self.report_stall(timeout, awaited);
        }
    }

    /// Addresses differ between PEs, so an offset tells more.
    fn describe_address(&self, address: usize) -> String {
        match self.segment_of(address, 0) {
            Some((0, offset)) => format!("{address:#x} (heap+{offset:#x})"),
            Some(_) => format!("{address:#x} (static data)"),
            None => format!("{address:#x} (not symmetric, so no other PE can write it)"),
        }
    }

    fn report_stall(&self, timeout: Duration, awaited: Awaited) {
        let routine = match awaited {
            Awaited::Operation(routine) => routine,
            _ => ANY_ROUTINE,
        };
        let Some(StallReport {
            mut report,
            is_first,
        }) = Report::of_stall(timeout, routine)
        else {
            return;
        };
        let Snapshot {
            pending: operations,
            mut unreceived,
            mut lagging,
        } = self.worker.snapshot();
        unreceived.retain(|held| collectives::uses(held.message.envelope.context));
        let mut peers = Vec::new();
        match awaited {
            Awaited::Words(words) => {
                let unmet: Shortlist<_> = words.watched().filter(|&at| !words.holds(at)).collect();
                report.list(WAITS_FOR, &unmet, |&at| {
                    let address = self.describe_address(words.address(at));
                    format!("the word at {address} {}", words.describe(at))
                });
            }
            Awaited::Barrier(barrier, _) => {
                let absent = || barrier.absent().map(|pe| pe as u32);
                let text = match absent().next() {
                    Some(_) => format!("{} to enter the barrier of all PEs", pes(absent())),
                    None => "a PE that has entered the barrier of all PEs, but does not run".into(),
                };
                report.line(WAITS_FOR, text);
                peers.extend(absent().map(process::name_in_job));
            }
            Awaited::Operation(_) => {
                let operations = operations.iter().map(|&(pending, _)| pending);
                let ours: Shortlist<_> =
                    (operations.filter(|one| collectives::uses(one.context()))).collect();
                report.list(WAITS_FOR, &ours, |one| pending(one, &unreceived));
                peers.extend(ours.shown().filter_map(Pending::peer));
                lagging.retain(|target| !peers.contains(target));
                if !lagging.is_empty() {
                    let targets = pes(lagging.iter().copied().map(process::rank_of));
                    let text = format_args!("{targets} to serve puts, gets or atomics");
                    report.line(WAITS_FOR, text);
                    peers.extend(lagging);
                }
            }
        }
        if is_first {
            report.list("unmatched", &unreceived.into_iter().collect(), arrived);
        }
        report.list_peers(peers, |name| self.worker.label_of(name));
        report.print();
    }
}
