//! How a sequence's members get a board: in three small collectives, ahead of the call that finds it due.
//!
//! They agree on its capacity, the first member of each host offers a file to the others, and they agree that all
//! have mapped it. So either every host has a board or none has.

use std::os::fd::AsFd;
use std::sync::Arc;

use zerocopy::{FromBytes, IntoBytes};

use super::algorithms::{self, Setting};
use super::board::{Board, Mapping};
use super::common::{Collectives, Grant};
use super::layout::Layout;
use super::schedule::Schedule;
use super::vote::Vote;
use crate::datatype::{Number, Operator};
use crate::memory::{FdKey, SharedFd, SharedFile};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Capacity,
    Key,
    Mapped,
}

pub struct SetUp {
    phase: Phase,
    pub vote: Vote,
    grant: Grant,
    /// The first member's, until all have claimed it.
    file: Option<(SharedFile, SharedFd)>,
    board: Option<Board<Mapping>>,
}

/// What the members have agreed on.
pub struct Outcome {
    /// Of no bytes if there are no boards.
    pub grant: Grant,
    /// `None` too for a member that has its host to itself.
    pub board: Option<Board<Mapping>>,
    /// Whether all may use shared memory, if only for messages.
    pub has_shm: bool,
}

impl SetUp {
    pub fn new(common: &Arc<Collectives>, most: usize) -> Self {
        let grant = common.grant(most);
        let least = Operator::Min
            .kernel(Number::Unsigned(8))
            .expect("integers have an order");
        Self {
            phase: Phase::Capacity,
            vote: Vote::new([grant.bytes as u64, common.has_shm.into()], least),
            grant,
            file: None,
            board: None,
        }
    }

    /// Those of a vote and of the key's broadcast.
    pub fn schedules(setting: Setting) -> [Schedule; 2] {
        [
            algorithms::schedule(setting, Vote::SHAPE, None),
            algorithms::within_host(setting, size_of::<FdKey>()),
        ]
    }

    pub fn schedule(&self, setting: Setting) -> Schedule {
        let [vote, key] = Self::schedules(setting);
        if self.phase == Phase::Key { key } else { vote }
    }

    /// Returns the outcome after the last.
    ///
    /// # Safety
    /// The phase's schedule has ended.
    pub unsafe fn next_phase(
        &mut self,
        common: &Arc<Collectives>,
        layout: &Layout,
    ) -> Option<Outcome> {
        // SAFETY: as the caller promises.
        let words = unsafe { self.vote.words() };
        let len = Mapping::file_len(layout.seats(), self.grant.bytes);
        match self.phase {
            Phase::Capacity if words[0] > 0 => {
                self.grant.shrink_to(words[0] as usize);
                if layout.seat == 0 && layout.seats() > 1 {
                    self.file = offer(common, Mapping::file_len(layout.seats(), self.grant.bytes));
                }
                let key = self.file.as_ref().map(|(_, shared)| shared.key());
                (key.unwrap_or_default()
                    .write_to_prefix(words.as_mut_bytes()))
                .expect("the words hold a key");
                self.phase = Phase::Key;
            }
            Phase::Key => {
                let (key, _) =
                    FdKey::read_from_prefix(words.as_bytes()).expect("the words hold a key");
                let capacity = self.grant.bytes;
                self.board = match &self.file {
                    Some((file, _)) => map(common, layout, capacity, file),
                    None if key.is_some() => key
                        .claim(len)
                        .ok()
                        .and_then(|file| map(common, layout, capacity, file)),
                    None => None,
                };
                words[..2]
                    .copy_from_slice(&[(self.board.is_some() || layout.seats() == 1).into(), 1]);
                self.phase = Phase::Mapped;
            }
            Phase::Capacity | Phase::Mapped => {
                let mut grant = std::mem::replace(&mut self.grant, common.no_grant());
                grant.shrink_to(grant.bytes * words[0] as usize);
                let (board, has_shm) =
                    (self.board.take().filter(|_| grant.bytes > 0), words[1] > 0);
                return Some(Outcome {
                    grant,
                    board,
                    has_shm,
                });
            }
        }
        None
    }
}

fn map(
    common: &Collectives,
    layout: &Layout,
    capacity: usize,
    file: impl AsFd,
) -> Option<Board<Mapping>> {
    let socket = common.worker.wake_socket().ok()?;
    let mapping = Mapping::new(file, layout.seats(), capacity, layout.seat, socket).ok()?;
    Some(Board::new(mapping, layout.seat))
}

/// A shortage of descriptors or memory only leaves the members to their messages.
fn offer(common: &Collectives, len: usize) -> Option<(SharedFile, SharedFd)> {
    let file = SharedFile::create("rucx-board", len).ok()?;
    file.reserve(0..len).ok()?;
    let shared = common.worker.share(&file).ok()?;
    Some((file, shared))
}
