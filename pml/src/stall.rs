//! The report of a call that has waited for `stall_timeout` with nothing moving.

use std::collections::HashSet;
use std::time::Duration;

use rucx::raw::{Envelope, Message, Pattern, Pending, SendState, Snapshot, Token, UnexpectedInfo};
use rucx_ompi::report::{Report, Shortlist, StallReport, counted};
use rucx_ompi::request::Request;
use rucx_ompi::{Comm, process};

use crate::Pml;
use crate::directory::{self, Names, is_mpis};
use crate::request::PmlRequest;

const WAITS_FOR: &str = "waits for";

/// What ends a blocked call.
#[derive(Clone, Copy)]
pub enum Awaited<'a> {
    Operation(Token),
    Request(Request<'a>),
    /// Those of them that are pending.
    Requests(&'a [Request<'a>]),
    /// A message for a probe.
    Message(Comm<'a>, Pattern),
    /// The end of every send and matched receive.
    Drain,
    /// Whatever one of the host's own loops waits for.
    Host,
}

impl Awaited<'_> {
    fn pending_requests(&self) -> impl Iterator<Item = Request<'_>> {
        let requests = match self {
            Self::Request(request) => std::slice::from_ref(request),
            Self::Requests(requests) => requests,
            Self::Operation(_) | Self::Message(..) | Self::Drain | Self::Host => &[],
        };
        requests
            .iter()
            .copied()
            .filter(|request| request.is_pending())
    }

    /// Whether its end may come without waking a sleeper.
    pub fn bypasses_pml(&self) -> bool {
        self.pending_requests()
            .any(|request| !request.is_pml() && request.bypasses_pml())
    }

    /// The tokens of its operations, and how many requests of other components it has besides.
    fn operations(&self) -> (HashSet<Token>, usize) {
        if let Self::Operation(token) = self {
            return ([*token].into(), 0);
        }
        let pending = self.pending_requests();
        let (ours, others): (Vec<Request>, _) = pending.partition(|request| request.is_pml());
        // SAFETY: every PML request in the process is ours.
        let token = |request| unsafe { PmlRequest::from_host(request) }.token();
        (ours.into_iter().map(token).collect(), others.len())
    }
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
    fn of(held: &UnexpectedInfo, pattern: Pattern, from: Option<u64>) -> Option<Self> {
        let Envelope { context, tag, .. } = held.message.envelope;
        let has_peer = from.is_none_or(|from| from == held.from);
        let has_tag = pattern.tag().map_or(tag >= 0, |wanted| wanted == tag);
        match (context == pattern.context(), has_peer, has_tag) {
            _ if held.is_reserved => None,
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
        let is_opposed = |held: &&UnexpectedInfo| held.from == to && held.holds_up_sender;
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
            let is_one = |held: &&UnexpectedInfo| NearMiss::of(held, pattern, from) == Some(kind);
            if let Some(held) = self.unreceived.iter().find(is_one) {
                text += &format!("; near miss, {words}: {}", self.names.unreceived(held));
            }
        }
        text
    }

    fn arrived(&self, held: &UnexpectedInfo) -> String {
        let remark = match (held.is_reserved, held.holds_up_sender) {
            (true, _) => "; a matching probe has taken it, and no MPI_Mrecv has followed",
            (false, true) => "; its send waits for a receive",
            (false, false) => "",
        };
        self.names.unreceived(held) + remark
    }

    fn list_arrived(&self, report: &mut Report, shows: impl Fn(u64) -> bool) {
        let all = self.unreceived.iter().copied();
        let arrived: Shortlist<_> =
            (all.filter(|held| shows(held.message.envelope.context))).collect();
        report.list("unmatched", &arrived, |held| self.arrived(held));
        if arrived.total() == 0 {
            report.line("unmatched", "none");
        }
    }
}

impl Pml {
    fn snapshot(&self) -> Snapshot {
        let mut snapshot = self.worker.snapshot();
        (snapshot.pending).retain(|(pending, _)| is_mpis(pending.context()));
        (snapshot.unreceived).retain(|held| is_mpis(held.message.envelope.context));
        snapshot
    }

    #[cold]
    #[inline(never)]
    pub fn report_stall(&self, timeout: Duration, awaited: Awaited) {
        let Some(StallReport {
            mut report,
            is_first,
        }) = Report::of_stall(timeout, "an MPI call")
        else {
            return;
        };
        let (tokens, foreign_requests) = awaited.operations();
        let (snapshot, names) = (self.snapshot(), self.directory.lock());
        let explainer = Explainer {
            names: &names,
            unreceived: &snapshot.unreceived,
        };
        let (mut own, mut others) = (Shortlist::default(), Shortlist::default());
        let mut peers = Vec::new();
        for &(pending, token) in &snapshot.pending {
            let is_own = match awaited {
                Awaited::Drain => !matches!(pending, Pending::Posted { .. }),
                _ => token.is_some_and(|token| tokens.contains(&token)),
            };
            if is_own { &mut own } else { &mut others }.add(pending);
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
            Awaited::Drain => {
                report.line(WAITS_FOR, "its peers to take what it has sent");
                peers.extend(&snapshot.lagging);
            }
            Awaited::Host => report.line(WAITS_FOR, "other ranks, in a loop of Open MPI's own"),
            _ => {}
        }
        if is_first {
            report.list("also pending", &others, |pending| {
                explainer.pending(pending)
            });
            peers.extend(others.shown().filter_map(Pending::peer));
            explainer.list_arrived(&mut report, |_| true);
        }
        report.list_peers(peers, |name| self.worker.label_of(name));
        report.print();
    }

    /// Prints what a stall's report would say of one communicator.
    pub fn dump(&self, context: u64) {
        let (snapshot, names) = (self.snapshot(), self.directory.lock());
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
        report.list_peers(peers, |name| self.worker.label_of(name));
        report.print();
    }
}
