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
use crate::stall::{Explain, Stall};

/// What a call on a window waits for.
pub struct WindowWait {
    pub text: String,
    /// The names of the processes that it mentions.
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
    /// The collectives of one communicator.
    Collective {
        context: u64,
    },
    /// A message for a probe.
    Message(Comm<'a>, Pattern),
    Window(&'a dyn Fn() -> WindowWait),
    /// The end of every send and matched receive.
    Drain,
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
                "receive of {}; it has matched, but the sender is not moving it",
                self.names.incoming(message, from)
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
    directory: &'a Directory,
}

impl<'a> Explanation<'a> {
    #[inline(always)]
    pub fn new(awaited: Awaited<'a>, directory: &'a Directory) -> Self {
        Self { awaited, directory }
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
        let (report, snapshot, peers) = (&mut stall.report, &stall.snapshot, &mut stall.peers);
        let wait = match self.awaited {
            Awaited::Window(wait) => Some(wait()),
            _ => None,
        };
        // Describing a window takes the directory's lock too.
        let awaited = match wait.as_ref().map(|wait| wait.barrier) {
            Some(Some(context)) => Awaited::Collective { context },
            _ => self.awaited,
        };
        if let Some(wait) = wait {
            report.line(WAITS_FOR, wait.text);
            peers.extend(wait.peers);
        }
        let names = self.directory.lock();
        let (tokens, foreign_requests) = awaited.tokens();
        let explainer = Explainer {
            names: &names,
            unreceived: &snapshot.unreceived,
        };
        let (mut own, mut others) = (Shortlist::default(), Shortlist::default());
        for &(pending, token) in &snapshot.pending {
            let is_own = match awaited {
                Awaited::Drain => !matches!(pending, Pending::Posted { .. }),
                _ if tag_of(&pending).and_then(Tag::decode).is_some() => {
                    awaited.may_be_collective(pending.context())
                }
                _ => token.is_some_and(|token| tokens.contains(&token)),
            };
            if is_own { &mut own } else { &mut others }.add(pending);
        }

        for absence in stall
            .absences
            .iter()
            .filter(|absence| Context::decode(absence.context).is_mpi())
        {
            match awaited.may_be_collective(absence.context) {
                true => report.line(WAITS_FOR, &absence.text),
                false if stall.is_first => report.line("also pending", &absence.text),
                false => continue,
            }
            peers.extend(&absence.peers);
        }
        report.list(WAITS_FOR, &own, |pending| explainer.pending(pending));
        peers.extend(own.shown().filter_map(Pending::peer));
        if foreign_requests > 0 {
            let requests = counted(foreign_requests, "request");
            let kinds = "a nonblocking collective, a file or a window";
            report.line(
                WAITS_FOR,
                format_args!("{requests} of Open MPI's own, as for {kinds}"),
            );
        }
        match awaited {
            Awaited::Message(comm, pattern) => {
                let from = (pattern.source()).map(|source| comm.peer_name(source as usize));
                let search = explainer.search(pattern, from);
                report.line(WAITS_FOR, format_args!("message {search}"));
                peers.extend(from);
            }
            Awaited::Requests(requests, _) => {
                let accesses = requests
                    .iter()
                    .filter(|it| it.is_pending() && it.is_access())
                    .count();
                if accesses > 0 {
                    report.line(
                        WAITS_FOR,
                        format_args!(
                            "{} on windows, whose targets have not answered or are locked",
                            counted(accesses, "request")
                        ),
                    );
                }
            }
            Awaited::Drain => {
                report.line(WAITS_FOR, "its peers to take what it has sent");
                peers.extend(&snapshot.lagging);
            }
            Awaited::OpenMpi => report.line(WAITS_FOR, "other ranks, in a loop of Open MPI's own"),
            _ => {}
        }
        if stall.is_first {
            report.list("also pending", &others, |pending| {
                explainer.pending(pending)
            });
            peers.extend(others.shown().filter_map(Pending::peer));
            explainer.list_arrived(report, |_| true);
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
    let mut report = Report::new(format_args!("queues of {}", names.comm(context)));
    report.list("pending", &pending, |pending| explainer.pending(pending));
    explainer.list_arrived(&mut report, |other| other == context);
    let peers = pending.shown().filter_map(Pending::peer).collect();
    report.list_peers(peers, worker);
    report.print();
}
