//! How reports name what the engine knows only by number: communicators, ranks and tags.

use std::collections::HashMap;

use parking_lot::{Mutex, MutexGuard};
use rucx::raw::collective::{Routine, Tag};
use rucx::raw::{Message, Pattern, UnexpectedInfo};
use rucx_ompi::{Comm, pml, process};

use crate::context::Context;
use crate::report::counted;

enum Entry {
    Live(Comm<'static>),
    /// The name of one that finalization has destroyed, and for which messages may still arrive.
    Finalized(String),
}

// SAFETY: a communicator is used only under the directory's lock, and leaves the directory before
// it is destroyed. Open MPI locks its name, and its group never changes.
unsafe impl Send for Entry {}

#[derive(Default)]
pub struct Names {
    by_context: HashMap<u64, Entry>,
    is_finalizing: bool,
}

/// Every communicator of this process.
#[derive(Default)]
pub struct Directory(Mutex<Names>);

impl Directory {
    pub fn lock(&self) -> MutexGuard<'_, Names> {
        self.0.lock()
    }
}

/// `None` stands for any.
pub(super) fn tag(tag: Option<i32>) -> String {
    match tag {
        None => "any tag".to_owned(),
        Some(tag @ 0..) => format!("tag {tag}"),
        Some(tag) => match (
            Tag::decode(tag).and_then(Tag::routine),
            pml::collective_of(tag),
        ) {
            (Some(routine), _) => format!("the tag of a collective ({})", Routine::name(routine)),
            (_, Some(kind)) => format!("tag {tag} (collective: {kind})"),
            _ => format!("tag {tag} (collective)"),
        },
    }
}

/// The process called `name`, which has `rank` in some communicator.
pub fn rank(rank: u32, name: u64) -> String {
    match (process::rank_of(name), process::shares_job(name)) {
        (own, true) if own == rank => format!("rank {rank}"),
        (own, true) => format!("rank {rank} (world rank {own})"),
        (own, false) => format!("rank {rank} (rank {own} of another job)"),
    }
}

impl Names {
    pub fn add(&mut self, context: u64, comm: Comm<'static>) {
        self.by_context.insert(context, Entry::Live(comm));
    }

    /// Returns whether finalization has begun.
    pub fn remove(&mut self, context: u64, is_permanent: bool) -> bool {
        // The permanent ones go first.
        self.is_finalizing |= is_permanent;
        match self.is_finalizing {
            true => (self.by_context).insert(context, Entry::Finalized(self.comm(context))),
            false => self.by_context.remove(&context),
        };
        self.is_finalizing
    }

    pub fn comm(&self, context: u64) -> String {
        let unnamed = Context::decode(context);
        match self.by_context.get(&context) {
            Some(Entry::Live(comm)) => match comm.name() {
                name if name.is_empty() => unnamed.to_string(),
                name if comm.is_permanent() && name.starts_with("MPI_COMM_") => name,
                name => format!("{name:?}"),
            },
            Some(Entry::Finalized(name)) => name.clone(),
            None => format!("{unnamed}, which is freed or not yet made"),
        }
    }

    /// The names of the processes that a communicator's messages can come from.
    pub(crate) fn members(&self, context: u64) -> Option<Vec<u64>> {
        match self.by_context.get(&context)? {
            Entry::Live(comm) => Some(
                (0..comm.peer_count())
                    .map(|at| comm.peer_name(at))
                    .collect(),
            ),
            Entry::Finalized(_) => None,
        }
    }

    /// The engine keeps only the name of a send's destination.
    fn destination(&self, context: u64, name: u64) -> String {
        let index = match self.by_context.get(&context) {
            Some(Entry::Live(comm)) => {
                (0..comm.peer_count()).find(|&at| comm.peer_name(at) == name)
            }
            _ => None,
        };
        match index {
            Some(index) => rank(index as u32, name),
            None => format!("world rank {}", process::rank_of(name)),
        }
    }

    fn tag_and_comm(&self, context: u64, wanted: Option<i32>) -> String {
        format!("with {} on {}", tag(wanted), self.comm(context))
    }

    pub(super) fn outgoing(&self, Message { envelope, len }: Message, to: u64) -> String {
        format!(
            "{} to {} {}",
            counted(len, "byte"),
            self.destination(envelope.context, to),
            self.tag_and_comm(envelope.context, Some(envelope.tag))
        )
    }

    pub(super) fn incoming(&self, Message { envelope, len }: Message, from: u64) -> String {
        format!(
            "{} from {} {}",
            counted(len, "byte"),
            rank(envelope.source, from),
            self.tag_and_comm(envelope.context, Some(envelope.tag))
        )
    }

    pub fn unreceived(&self, unexpected: &UnexpectedInfo) -> String {
        self.incoming(unexpected.message, unexpected.from)
    }

    /// `from` is the process that the pattern names, if it names one.
    pub(super) fn wanted(&self, pattern: Pattern, from: Option<u64>) -> String {
        let source = pattern.source().zip(from);
        format!(
            "from {} {}",
            source.map_or("any rank".to_owned(), |(source, name)| rank(source, name)),
            self.tag_and_comm(pattern.context(), pattern.tag())
        )
    }
}
