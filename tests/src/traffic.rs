//! The statistics that `pml_rucx_stats=1` prints.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    Loopback,
    Shm,
    Tcp,
    Verbs,
    /// A PE's own loads and stores on symmetric memory that it has mapped, its own included.
    Mapped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protocol {
    Eager,
    /// Through the link's buffers.
    Rendezvous,
    /// A rendezvous in which some bytes moved straight between the user's buffers.
    SingleCopy,
    /// Puts, gets and atomics on [`Link::Mapped`]. Those that fetch count as received.
    Direct,
    /// Puts, gets and atomics by frames: sent by their origin, and received by their target.
    Rma,
    /// Puts and gets by the adapter. Only their origin counts them, all as sent.
    Rdma,
}

impl Link {
    pub fn name(self) -> &'static str {
        match self {
            Self::Loopback => "self",
            Self::Shm => "shm",
            Self::Tcp => "tcp",
            Self::Verbs => "verbs",
            Self::Mapped => "mapped",
        }
    }

    fn named(name: &str) -> Option<Self> {
        let all = [
            Self::Loopback,
            Self::Shm,
            Self::Tcp,
            Self::Verbs,
            Self::Mapped,
        ];
        all.into_iter().find(|link| link.name() == name)
    }
}

impl Protocol {
    /// The protocols that carry messages.
    pub const ALL: &[Self] = &[Self::Eager, Self::Rendezvous, Self::SingleCopy];
    /// Timing may choose between these two.
    pub const ANY_RENDEZVOUS: &[Self] = &[Self::Rendezvous, Self::SingleCopy];

    fn named(name: &str) -> Option<Self> {
        match name {
            "eager" => Some(Self::Eager),
            "rendezvous" => Some(Self::Rendezvous),
            "single-copy" => Some(Self::SingleCopy),
            "direct" => Some(Self::Direct),
            "rma" => Some(Self::Rma),
            "rdma" => Some(Self::Rdma),
            _ => None,
        }
    }
}

/// One line of statistics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flow {
    pub rank: u32,
    pub link: Link,
    pub protocol: Protocol,
    pub sent_messages: u64,
    pub sent_bytes: u64,
    pub received_messages: u64,
    pub received_bytes: u64,
}

impl Flow {
    pub(crate) fn parse(line: &str) -> Option<Self> {
        let (rank, mut fields) = fields_of(line)?;
        let mut field = |name| value_of(fields.next()?, name);
        let flow = Self {
            rank,
            link: Link::named(field("link")?)?,
            protocol: Protocol::named(field("protocol")?)?,
            sent_messages: field("sent_messages")?.parse().ok()?,
            sent_bytes: field("sent_bytes")?.parse().ok()?,
            received_messages: field("received_messages")?.parse().ok()?,
            received_bytes: field("received_bytes")?.parse().ok()?,
        };
        fields.next().is_none().then_some(flow)
    }
}

/// The line of statistics on one rank's calls of one collective, in all its forms.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Calls {
    pub rank: u32,
    /// Such as `allreduce`.
    pub routine: String,
    pub calls: u64,
    pub shared_memory_calls: u64,
    pub bytes: u64,
}

impl Calls {
    pub(crate) fn parse(line: &str) -> Option<Self> {
        let (rank, mut fields) = fields_of(line)?;
        let mut field = |name| value_of(fields.next()?, name);
        let calls = Self {
            rank,
            routine: field("collective")?.into(),
            calls: field("calls")?.parse().ok()?,
            shared_memory_calls: field("shared_memory_calls")?.parse().ok()?,
            bytes: field("bytes")?.parse().ok()?,
        };
        fields.next().is_none().then_some(calls)
    }
}

/// The line of statistics on one rank's accesses of one kind to windows, with or without requests.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Accesses {
    pub rank: u32,
    /// One of [`Self::OPERATIONS`].
    pub operation: String,
    pub calls: u64,
    /// Those that the rank did by its own loads and stores.
    pub mapped_calls: u64,
    pub bytes: u64,
}

impl Accesses {
    pub const OPERATIONS: &[&str] = &[
        "put",
        "get",
        "accumulate",
        "get_accumulate",
        "fetch_and_op",
        "compare_and_swap",
    ];

    pub(crate) fn parse(line: &str) -> Option<Self> {
        let (rank, mut fields) = fields_of(line)?;
        let mut field = |name| value_of(fields.next()?, name);
        let accesses = Self {
            rank,
            operation: field("window")?.into(),
            calls: field("calls")?.parse().ok()?,
            mapped_calls: field("mapped_calls")?.parse().ok()?,
            bytes: field("bytes")?.parse().ok()?,
        };
        fields.next().is_none().then_some(accesses)
    }
}

/// The rank that printed a line of statistics, and the line's `name=value` words.
fn fields_of(line: &str) -> Option<(u32, impl Iterator<Item = &str>)> {
    let (rank, fields) = line.strip_prefix("rucx[")?.split_once("] stats: ")?;
    Some((rank.parse().ok()?, fields.split(' ')))
}

fn value_of<'a>(field: &'a str, name: &str) -> Option<&'a str> {
    field.strip_prefix(name)?.strip_prefix('=')
}

/// What a job's ranks sent and received. The assertions count payload, so that the empty
/// messages of barriers neither satisfy nor break them.
pub struct Traffic {
    /// `None` under a substitute PML, which prints no statistics.
    flows: Option<Vec<Flow>>,
    calls: Vec<Calls>,
    accesses: Vec<Accesses>,
    /// The job's command and output, for failure messages.
    context: String,
}

impl Traffic {
    pub(crate) fn new(
        flows: Option<Vec<Flow>>,
        calls: Vec<Calls>,
        accesses: Vec<Accesses>,
        context: impl fmt::Display,
    ) -> Self {
        let context = context.to_string();
        Self {
            flows,
            calls,
            accesses,
            context,
        }
    }

    /// Checks the bytes that these protocols sent and received on the link.
    #[track_caller]
    fn assert_bytes(
        &self,
        link: Link,
        protocols: &[Protocol],
        wanted: &str,
        ok: impl Fn(u64, u64) -> bool,
    ) {
        let Some(flows) = &self.flows else { return };
        let (sent, received) = flows
            .iter()
            .filter(|flow| flow.link == link && protocols.contains(&flow.protocol))
            .fold((0, 0), |(sent, received), flow| {
                (sent + flow.sent_bytes, received + flow.received_bytes)
            });
        assert!(
            ok(sent, received),
            "{protocols:?} on {link:?} sent {sent} bytes and received {received}, \
             expected {wanted}\n{}",
            self.context
        );
    }

    #[track_caller]
    pub fn used(&self, link: Link, protocols: &[Protocol]) -> &Self {
        self.carried(link, protocols, 1)
    }

    #[track_caller]
    pub fn carried(&self, link: Link, protocols: &[Protocol], at_least: u64) -> &Self {
        let wanted = format!("at least {at_least}");
        self.assert_bytes(link, protocols, &wanted, |sent, received| {
            sent.min(received) >= at_least
        });
        self
    }

    #[track_caller]
    pub fn avoided(&self, link: Link, protocols: &[Protocol]) -> &Self {
        self.assert_bytes(link, protocols, "none", |sent, received| {
            sent + received == 0
        });
        self
    }

    /// Asserts that some PE loaded from or stored to mapped memory.
    #[track_caller]
    pub fn accessed_directly(&self) -> &Self {
        let any = |stored, loaded| stored + loaded > 0;
        self.assert_bytes(Link::Mapped, &[Protocol::Direct], "some", any);
        self
    }

    /// Asserts that adapters moved at least so many bytes of puts and gets.
    #[track_caller]
    pub fn accessed_by_rdma(&self, at_least: u64) -> &Self {
        let wanted = format!("at least {at_least}");
        let enough = |sent, _| sent >= at_least;
        self.assert_bytes(Link::Verbs, &[Protocol::Rdma], &wanted, enough);
        self
    }

    /// Checks all ranks' calls of a collective, and how many of them had shared memory.
    #[track_caller]
    fn assert_calls(&self, routine: &str, wanted: &str, ok: impl Fn(u64, u64) -> bool) -> &Self {
        let lines = self.calls.iter().filter(|line| line.routine == routine);
        let (calls, shared) = lines.fold((0, 0), |(calls, shared), line| {
            (calls + line.calls, shared + line.shared_memory_calls)
        });
        assert!(
            self.flows.is_none() || ok(calls, shared),
            "rucx ran {routine} {calls} times, {shared} of them in shared memory, \
             expected {wanted}\n{}",
            self.context
        );
        self
    }

    /// Asserts that rucx ran a collective such as `allreduce`.
    #[track_caller]
    pub fn ran(&self, routine: &str) -> &Self {
        self.assert_calls(routine, "some", |calls, _| calls > 0)
    }

    #[track_caller]
    pub fn ran_in_shared_memory(&self, routine: &str) -> &Self {
        self.assert_calls(routine, "some there", |_, shared| shared > 0)
    }

    #[track_caller]
    pub fn ran_by_messages_alone(&self, routine: &str) -> &Self {
        let ok = |calls, shared| calls > 0 && shared == 0;
        self.assert_calls(routine, "some, and none there", ok)
    }

    #[track_caller]
    pub fn left_to_open_mpi(&self, routine: &str) -> &Self {
        self.assert_calls(routine, "none", |calls, _| calls == 0)
    }

    /// Checks all ranks' accesses of each of these kinds to windows, and how many were mapped.
    #[track_caller]
    fn assert_accesses(
        &self,
        operations: &[&str],
        wanted: &str,
        ok: impl Fn(u64, u64) -> bool,
    ) -> &Self {
        for operation in operations {
            let lines = self
                .accesses
                .iter()
                .filter(|line| line.operation == *operation);
            let (calls, mapped) = lines.fold((0, 0), |(calls, mapped), line| {
                (calls + line.calls, mapped + line.mapped_calls)
            });
            assert!(
                self.flows.is_none() || ok(calls, mapped),
                "rucx served {operation} {calls} times, {mapped} of them by loads and stores, \
                 expected {wanted}\n{}",
                self.context
            );
        }
        self
    }

    /// Asserts that rucx served each of these operations on windows, such as `put`.
    #[track_caller]
    pub fn served(&self, operations: &[&str]) -> &Self {
        self.assert_accesses(operations, "some", |calls, _| calls > 0)
    }

    /// Asserts that each took loads and stores in some calls, and the link in others.
    #[track_caller]
    pub fn served_both_ways(&self, link: Link, operations: &[&str]) -> &Self {
        let ok = |calls, mapped| 0 < mapped && mapped < calls;
        self.assert_accesses(operations, "some of each", ok)
            .used(link, &[Protocol::Rma])
    }

    #[track_caller]
    pub fn served_exactly(&self, operations: &[&str], calls: u64, mapped: u64) -> &Self {
        let wanted = format!("{calls} and {mapped}");
        self.assert_accesses(operations, &wanted, |all, some| {
            (all, some) == (calls, mapped)
        })
    }

    /// The lines on windows.
    pub fn accesses(&self) -> &[Accesses] {
        &self.accesses
    }

    /// The lines on collectives.
    pub fn calls(&self) -> &[Calls] {
        &self.calls
    }

    /// The lines, by rank, link and protocol.
    pub fn flows(&self) -> Vec<Flow> {
        let mut flows = self.flows.clone().unwrap_or_default();
        flows.sort();
        flows
    }
}
