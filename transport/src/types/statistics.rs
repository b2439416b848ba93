//! Counts of what each link and protocol carried.

use rucx_params::LinkKind;

/// How a message's bytes travelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Eager,
    /// Through the link's buffers, after the match.
    Rendezvous,
    /// At least partly straight between the two user buffers.
    SingleCopy,
    /// A put, get or atomic by frames: sent at its origin, and received at its target.
    Rma,
    /// A put or get by RDMA, which only its origin counts.
    Rdma,
    /// Each of a stream's frames counts as a message.
    Stream,
}

const PROTOCOLS: [(Protocol, &str); 6] = [
    (Protocol::Eager, "eager"),
    (Protocol::Rendezvous, "rendezvous"),
    (Protocol::SingleCopy, "single-copy"),
    (Protocol::Rma, "rma"),
    (Protocol::Rdma, "rdma"),
    (Protocol::Stream, "stream"),
];

impl Protocol {
    pub const COUNT: usize = PROTOCOLS.len();

    pub fn name(self) -> &'static str {
        PROTOCOLS[self as usize].1
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Sent,
    Received,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub messages: u64,
    pub bytes: u64,
}

/// What timing has shown to be fastest, with one peer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Choice {
    pub subject: &'static str,
    /// The least length of those that it holds for.
    pub from_bytes: usize,
    pub way: String,
}

impl Choice {
    /// One line of `name=value` words for each choice that was made with any peer.
    pub(crate) fn lines(mut all: Vec<Self>) -> Vec<String> {
        all.sort_unstable();
        let line = |alike: &[Self]| {
            let (first, peers) = (&alike[0], alike.len());
            let (subject, from, way) = (first.subject, first.from_bytes, &first.way);
            format!("for={subject} from_bytes={from} way={way} peers={peers}")
        };
        all.chunk_by(Self::eq).map(line).collect()
    }
}

/// Completed messages and their bytes.
#[derive(Clone, Debug, Default)]
pub struct Stats([[[Tally; 2]; PROTOCOLS.len()]; LinkKind::ALL.len()]);

impl Stats {
    #[inline]
    pub(crate) fn count(&mut self, link: LinkKind, how: Protocol, way: Direction, bytes: usize) {
        self.count_many(link, how, way, 1, bytes);
    }

    #[inline(always)]
    pub(crate) fn count_many(
        &mut self,
        link: LinkKind,
        how: Protocol,
        way: Direction,
        messages: usize,
        bytes: usize,
    ) {
        let tally = &mut self.0[link as usize][how as usize][way as usize];
        tally.messages += messages as u64;
        // A truncated message counts with whatever length its sender has announced.
        tally.bytes = tally.bytes.wrapping_add(bytes as u64);
    }

    pub(crate) fn tallies(&self, link: LinkKind, how: Protocol) -> [Tally; 2] {
        self.0[link as usize][how as usize]
    }

    /// All that was sent, and all that was received.
    pub fn totals(&self) -> [Tally; 2] {
        let add = |sum: Tally, one: Tally| Tally {
            messages: sum.messages + one.messages,
            bytes: sum.bytes.wrapping_add(one.bytes),
        };
        [0, 1].map(|way| {
            (self.0.iter().flatten()).fold(Tally::default(), |sum, both| add(sum, both[way]))
        })
    }

    /// One line of `name=value` words for each link and protocol that carried anything.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for link in LinkKind::ALL {
            for (protocol, name) in PROTOCOLS {
                let [sent, received] = self.tallies(link, protocol);
                if sent.messages + received.messages > 0 {
                    lines.push(format!(
                        "link={link} protocol={name} sent_messages={} sent_bytes={} \
                         received_messages={} received_bytes={}",
                        sent.messages, sent.bytes, received.messages, received.bytes
                    ));
                }
            }
        }
        lines
    }
}
