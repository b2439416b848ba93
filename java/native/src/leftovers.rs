//! Tagged messages that outlive their connection.
//!
//! In UCX a message that has arrived belongs to the worker, but rucx drops it with the connection
//! by which it came. So a close first copies such messages out, and receives look here first.

use std::collections::VecDeque;

use rucx::{Claimed, Endpoint, Outcome, Tags, Worker};

use crate::events::End;
use crate::failure::{CANCELED, MESSAGE_TRUNCATED};
use crate::memory::Span;
use crate::table::Table;

/// A longer message has left its bytes with the sender, and UCX would lose it too.
const LONGEST: usize = 1 << 20;

pub struct Leftover {
    pub outcome: Outcome,
    /// Absent if they had not arrived.
    bytes: Option<Vec<u8>>,
}

/// A message that a probe has removed.
pub enum Probed {
    Claimed(Claimed),
    Left(Leftover),
}

#[derive(Default)]
pub struct Leftovers(VecDeque<Leftover>);

impl Leftover {
    fn of(claimed: Claimed) -> Self {
        let outcome = claimed.outcome();
        let request = (outcome.len <= LONGEST).then(|| claimed.start_receive(vec![0; outcome.len]));
        let bytes = match request.map(|request| request.try_take()) {
            Some(Ok((Ok(_), bytes))) => Some(bytes),
            _ => None,
        };
        Self { outcome, bytes }
    }

    pub fn receive(self, mut buffer: Span) -> End {
        let (mut end, room) = (End::from(Ok(self.outcome)), buffer.as_mut());
        let Some(bytes) = self.bytes else {
            return End::failed(CANCELED, "its endpoint has been closed".into());
        };
        let len = bytes.len().min(room.len());
        room[..len].copy_from_slice(&bytes[..len]);
        if len < bytes.len() {
            end.status = MESSAGE_TRUNCATED;
            end.text = format!(
                "a message of {} bytes is longer than its buffer",
                bytes.len()
            );
        }
        end
    }
}

impl Probed {
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Claimed(claimed) => claimed.outcome(),
            Self::Left(leftover) => leftover.outcome,
        }
    }
}

impl Leftovers {
    /// Comes just before the close of `from`.
    pub fn rescue(&mut self, worker: &Worker, from: &Endpoint, probed: &mut Table<Probed>) {
        // What the peer has sent may still be in its link. A thread that sleeps must hear of what this finds.
        if worker.progress() {
            worker.wake();
        }
        probed.replace_each(|message| match message {
            Probed::Claimed(claimed) if claimed.outcome().from == Some(from.id()) => {
                Probed::Left(Leftover::of(claimed))
            }
            other => other,
        });
        let waiting = std::iter::from_fn(|| worker.claim(Some(from), Tags::ANY).ok()?);
        (self.0).extend(waiting.map(Leftover::of).filter(|it| it.bytes.is_some()));
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn position(&self, tag: u64, mask: u64) -> Option<usize> {
        (self.0.iter()).position(|leftover| (leftover.outcome.full_tag ^ tag) & mask == 0)
    }

    pub fn find(&self, tag: u64, mask: u64) -> Option<Outcome> {
        Some(self.0[self.position(tag, mask)?].outcome)
    }

    pub fn take(&mut self, tag: u64, mask: u64) -> Option<Leftover> {
        self.0.remove(self.position(tag, mask)?)
    }
}
