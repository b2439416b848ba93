//! Why an MPI call has not ended, for the report of a stall.

use std::collections::HashSet;

use rucx::raw::collective::Tag;
use rucx::raw::{
    Envelope, Message, Pattern, Pending, SendState, Snapshot, Token, UnexpectedInfo, Worker,
};
use rucx_ompi::request::Request;
use rucx_ompi::{Comm, process};

use super::directory::{self, Directory, Names};
use crate::context::Context;
use crate::report::{Report, Shortlist, WAITS_FOR, counted};
use crate::watch::{Explain, Need, Stall};

/// What a call on a window waits for.
pub struct WindowWait {
    pub text: String,
    /// The names of the processes that it mentions. The first is the one that must act.
    pub peers: Vec<u64>,
    /// The context of its barrier, if it is in one.
    pub barrier: Option<u64>,
}

/// What ends a blocked MPI call.
#[derive(Clone, Copy)]
pub enum Awaited<'a> {
    Operation(Token),
    /// Those of them that are pending. The function gives the token of each that is the PML's.
    Requests(&'a [Request<'a>], fn(Request) -> Option<Token>),
    /// As that, but one of them is enough.
    AnyRequest(&'a [Request<'a>], fn(Request) -> Option<Token>),
    /// The collectives of one communicator.
    Collective {
        context: u64,
    },
    /// A message for a probe.
    Message(Comm<'a>, Pattern),
    Window(&'a dyn Fn() -> WindowWait),
    /// The end of every send and matched receive.
    Drain,
    /// A store or a signal of any peer's, for which the program polls a window.
    Update,
    /// Whatever one of Open MPI's own loops waits for.
    OpenMpi,
}

impl Awaited<'_> {
    /// The tokens of its operations, and how many requests of other components it has besides.
    fn tokens(self) -> (HashSet<Token>, usize) {
        match self {
            Self::Operation(token) => ([token].into(), 0),
            Self::Requests(requests, token_of) => {
                let pending = (requests.iter()).filter(|request| {
                    request.is_pending() && !request.is_collective() && !request.is_access()
                });
                let tokens: Vec<_> = pending.map(|&request| token_of(request)).collect();
                let foreign = tokens.iter().filter(|token| token.is_none()).count();
                (tokens.into_iter().flatten().collect(), foreign)
            }
            _ => Default::default(),
        }
    }

    /// Whether it may be a collective with that context.
    fn may_be_collective(self, context: u64) -> bool {
        match self {
            Self::Collective { context: own } => own == context,
            Self::Requests(requests, _) => requests
                .iter()
                .any(|request| request.is_pending() && request.is_collective()),
            Self::OpenMpi => true,
            _ => false,
        }
    }
}

fn tag_of(pending: &Pending) -> Option<i32> {
    match pending {
        Pending::Send { message, .. } | Pending::Receiving { message, .. } => {
            Some(message.envelope.tag)
        }
        Pending::Posted { pattern, .. } => pattern.tag(),
    }
}

/// The SPML reports on its own contexts.
fn keep_mpi_only(snapshot: &mut Snapshot) {
    let is_mpi = |context| Context::decode(context).is_mpi();
    (snapshot.pending).retain(|(pending, _)| is_mpi(pending.context()));
    (snapshot.unreceived).retain(|unexpected| is_mpi(unexpected.message.envelope.context));
}

/// How a message that has arrived differs from what a receive accepts, if in only one way.
#[derive(Clone, Copy, PartialEq, Eq)]
enum NearMiss {
    Tag,
    Peer,
    Communicator,
}

impl NearMiss {
    const ALL: [(Self, &str); 3] = [
        (Self::Tag, "same peer with another tag"),
        (Self::Peer, "same tag from another peer"),
        (
            Self::Communicator,
            "same peer and tag on another communicator",
        ),
    ];

    /// Peers are compared by name, since a process may have another rank in each communicator.
    fn of(unexpected: &UnexpectedInfo, pattern: Pattern, from: Option<u64>) -> Option<Self> {
        let Envelope { context, tag, .. } = unexpected.message.envelope;
        let has_peer = from.is_none_or(|from| from == unexpected.from);
        let has_tag = pattern.tag().map_or(tag >= 0, |wanted| wanted == tag);
        match (context == pattern.context(), has_peer, has_tag) {
            _ if unexpected.is_reserved => None,
            (true, true, false) => Some(Self::Tag),
            // In a collective, that is only a member which has come sooner.
            (true, false, true) if tag >= 0 => Some(Self::Peer),
            (false, true, true) => Some(Self::Communicator),
            _ => None,
        }
    }
}

/// From here, a peer on another host that does nothing looks like a network that carries nothing.
fn or_the_network(peer: u64) -> &'static str {
    match process::shares_job(peer) && process::is_on_this_host(peer) {
        true => "",
        false => ", or the network has stalled",
    }
}

/// Says why operations have not ended.
struct Explainer<'a> {
    names: &'a Names,
    unreceived: &'a [UnexpectedInfo],
}

impl Explainer<'_> {
    fn pending(&self, pending: &Pending) -> String {
        match *pending {
            Pending::Send { message, to, state } => self.send(message, to, state),
            Pending::Posted {
                pattern,
                from,
                room,
            } => {
                let room = counted(room, "byte");
                format!("receive of up to {room} {}", self.search(pattern, from))
            }
            Pending::Receiving { message, from } => format!(
                "receive of {}; it has matched, but the sender is not moving it{}",
                self.names.incoming(message, from),
                or_the_network(from)
            ),
        }
    }

    fn send(&self, message: Message, to: u64, state: SendState) -> String {
        let cause = match state {
            SendState::Queued => "it cannot leave until the receiver makes an MPI call",
            SendState::Matched => "it has matched, but the receiver is not taking it",
            SendState::Unmatched => "no receive has matched it",
            SendState::OverBudget => {
                "no receive has matched it, and the receiver's unexpected_budget is spent"
            }
        };
        let mut text = format!("send of {}; {cause}", self.names.outgoing(message, to));
        if matches!(state, SendState::Queued | SendState::Matched) {
            text += or_the_network(to);
        }
        let is_opposed =
            |unexpected: &&UnexpectedInfo| unexpected.from == to && unexpected.holds_up_sender;
        if matches!(state, SendState::Unmatched | SendState::OverBudget)
            && to != process::name()
            && let Some(opposed) = self.unreceived.iter().find(is_opposed)
        {
            text += &format!(
                "; head-to-head: that rank's send with {} waits for a receive here",
                directory::tag(Some(opposed.message.envelope.tag))
            );
        }
        text
    }

    /// What a receive or probe accepts, and the oldest near miss of each kind.
    fn search(&self, pattern: Pattern, from: Option<u64>) -> String {
        let mut text = self.names.wanted(pattern, from);
        for (kind, words) in NearMiss::ALL {
            let is_one = |unexpected: &&UnexpectedInfo| {
                NearMiss::of(unexpected, pattern, from) == Some(kind)
            };
            if let Some(unexpected) = self.unreceived.iter().find(is_one) {
                text += &format!(
                    "; near miss, {words}: {}",
                    self.names.unreceived(unexpected)
                );
            }
        }
        text
    }

    fn arrived(&self, unexpected: &UnexpectedInfo) -> String {
        let remark = match (unexpected.is_reserved, unexpected.holds_up_sender) {
            (true, _) => "; a matching probe has taken it, and no MPI_Mrecv has followed",
            (false, true) => "; its send waits for a receive",
            (false, false) => "",
        };
        self.names.unreceived(unexpected) + remark
    }

    /// Adds what a call waits for that is no send, receive or collective.
    fn beyond_operations(&self, awaited: Awaited, lagging: &[u64], stall: &mut Stall) {
        let text = match awaited {
            Awaited::Message(comm, pattern) => {
                let from = (pattern.source()).map(|source| comm.peer_name(source as usize));
                stall.peers.extend(from);
                stall.needs.push(need_of(from, pattern.context()));
                stall.context = Some(pattern.context());
                format!("message {}", self.search(pattern, from))
            }
            Awaited::Requests(requests, _) => {
                let is_access = |request: &&Request| request.is_pending() && request.is_access();
                let accesses @ 1.. = requests.iter().filter(is_access).count() else {
                    return;
                };
                stall.needs.push(Need::Unknown);
                let requests = counted(accesses, "request");
                format!("{requests} on windows, whose targets have not answered or are locked")
            }
            Awaited::Drain => {
                stall.peers.extend(lagging);
                "its peers to take what it has sent".into()
            }
            Awaited::Update => {
                stall.needs.push(Need::Anyone);
                "another rank's access to a window".into()
            }
            Awaited::OpenMpi => "other ranks, in a loop of Open MPI's own".into(),
            _ => return,
        };
        stall.report.line(WAITS_FOR, text);
    }

    fn list_arrived(&self, report: &mut Report, shows: impl Fn(u64) -> bool) {
        let all = self.unreceived.iter().copied();
        let arrived: Shortlist<_> =
            (all.filter(|unexpected| shows(unexpected.message.envelope.context))).collect();
        report.list("unmatched", &arrived, |unexpected| self.arrived(unexpected));
        if arrived.total() == 0 {
            report.line("unmatched", "none");
        }
    }
}

/// What a call awaits, with the names to tell it by.
pub(crate) struct Explanation<'a> {
    awaited: Awaited<'a>,
    needs_one: bool,
    directory: &'a Directory,
}

impl<'a> Explanation<'a> {
    #[inline(always)]
    pub fn new(awaited: Awaited<'a>, directory: &'a Directory) -> Self {
        let (awaited, needs_one) = match awaited {
            Awaited::AnyRequest(requests, token_of) => {
                (Awaited::Requests(requests, token_of), true)
            }
            other => (other, false),
        };
        Self {
            awaited,
            needs_one,
            directory,
        }
    }

    /// Returns what else the call awaits.
    fn explain_window(&self, stall: &mut Stall) -> Awaited<'a> {
        let Awaited::Window(wait) = self.awaited else {
            return self.awaited;
        };
        let wait = wait();
        stall.report.line(WAITS_FOR, wait.text);
        (stall.needs).extend(wait.peers.first().copied().map(Need::Process));
        stall.peers.extend(wait.peers);
        (wait.barrier).map_or(self.awaited, |context| Awaited::Collective { context })
    }

    /// Whether its end may come without waking a sleeper.
    pub fn bypasses_pml(&self) -> bool {
        let bypasses = |one: &Request| one.is_pending() && !one.is_rucx() && one.bypasses_pml();
        matches!(self.awaited, Awaited::Requests(requests, _) if requests.iter().any(bypasses))
    }
}

impl Explain for Explanation<'_> {
    fn routine(&self) -> &str {
        "an MPI call"
    }

    fn explain(&self, stall: &mut Stall) {
        keep_mpi_only(&mut stall.snapshot);
        stall.needs_one |= self.needs_one;
        // Describing a window takes the directory's lock too.
        let awaited = self.explain_window(stall);
        let (names, snapshot) = (self.directory.lock(), std::mem::take(&mut stall.snapshot));
        let explainer = Explainer {
            names: &names,
            unreceived: &snapshot.unreceived,
        };
        explain_absences(awaited, stall);
        let (tokens, foreign_requests) = awaited.tokens();
        let (mut own, mut others) = (Shortlist::default(), Shortlist::default());
        for &(pending, token) in &snapshot.pending {
            let is_collective = tag_of(&pending).and_then(Tag::decode).is_some();
            let is_own = match awaited {
                Awaited::Drain => !matches!(pending, Pending::Posted { .. }),
                _ if is_collective => awaited.may_be_collective(pending.context()),
                _ => token.is_some_and(|token| tokens.contains(&token)),
            };
            // A collective's absence says better who is needed.
            if (is_own || stall.is_polling) && !is_collective {
                stall.needs.push(need_of(pending.peer(), pending.context()));
            }
            if is_own {
                stall.context.get_or_insert(pending.context());
            }
            if is_own { &mut own } else { &mut others }.add(pending);
        }

        (stall.report).list(WAITS_FOR, &own, |pending| explainer.pending(pending));
        stall.peers.extend(own.shown().filter_map(Pending::peer));
        if foreign_requests > 0 {
            let requests = counted(foreign_requests, "request");
            let kinds = "a nonblocking collective, a file or a window";
            let text = format!("{requests} of Open MPI's own, as for {kinds}");
            stall.report.line(WAITS_FOR, text);
            stall.needs.push(Need::Unknown);
        }
        explainer.beyond_operations(awaited, &snapshot.lagging, stall);
        if stall.is_first {
            (stall.report).list("also pending", &others, |pending| {
                explainer.pending(pending)
            });
            stall.peers.extend(others.shown().filter_map(Pending::peer));
            explainer.list_arrived(&mut stall.report, |_| true);
        }
    }
}

fn need_of(peer: Option<u64>, context: u64) -> Need {
    peer.map_or(Need::AnyIn(context), Need::Process)
}

fn explain_absences(awaited: Awaited, stall: &mut Stall) {
    let mut absences = std::mem::take(&mut stall.absences);
    absences.retain(|absence| Context::decode(absence.context).is_mpi());
    for absence in &absences {
        if awaited.may_be_collective(absence.context) {
            stall.await_absent(absence);
        } else if stall.is_first {
            stall.report.line("also pending", &absence.text);
            stall.peers.extend(&absence.peers);
        }
    }
    if let Awaited::Requests(requests, _) = awaited {
        let is_collective = |request: &&Request| request.is_pending() && request.is_collective();
        // Nothing tells which of the absences are those of the requests.
        if requests.iter().filter(is_collective).count() != absences.len() {
            stall.needs.clear();
            if stall.is_collective
                || stall.is_polling
                || requests.iter().any(|it| is_collective(&it))
            {
                stall.needs.push(Need::Unknown);
            }
        }
    }
}

/// Prints what a stall's report would say of one communicator.
pub fn dump(worker: &Worker, directory: &Directory, context: u64) {
    let (mut snapshot, names) = (worker.snapshot(), directory.lock());
    keep_mpi_only(&mut snapshot);
    let explainer = Explainer {
        names: &names,
        unreceived: &snapshot.unreceived,
    };
    let pending = snapshot.pending.iter().map(|&(pending, _)| pending);
    let pending: Shortlist<_> = (pending.filter(|one| one.context() == context)).collect();
    let mut report = Report::default();
    report.list("pending", &pending, |pending| explainer.pending(pending));
    explainer.list_arrived(&mut report, |other| other == context);
    let peers = pending.shown().filter_map(Pending::peer).collect();
    report.list_peers(peers, worker);
    report.print(format_args!("queues of {}", names.comm(context)));
}
