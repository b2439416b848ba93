//! What an origin awaits of its target, in the order in which it has asked.

use std::collections::VecDeque;

use crate::datatype::{Buffer, Destination};
use crate::memory::Extent;
use crate::proto::frame::{Handled, Payload};
use crate::proto::peer::Operations;
use crate::types::error::Error;
use crate::types::slab::SlabKey;

const UNASKED: &str = "an answer to no question";

/// Where fetched bytes go.
pub(super) struct Fetch {
    pub buffer: Buffer,
    /// How many of the buffer's bytes are to come in all, and how many have.
    pub len: usize,
    pub done: usize,
    /// Present if somebody waits for just this.
    pub operation: Option<SlabKey>,
}

enum Awaited {
    Bytes(Fetch),
    /// An acknowledgement, and the synchronisation that it ends.
    Ack(Option<SlabKey>),
    /// A synchronisation that needs only what comes before it.
    Mark(SlabKey),
}

#[derive(Default)]
pub(super) struct Results {
    awaited: VecDeque<Awaited>,
    /// How many have come and gone.
    pub retired: u64,
    /// The bytes that have been asked for and have not come.
    pub fetching: usize,
    /// Why an access has failed that had no request to say so. The next synchronisation does.
    failure: Option<Box<Error>>,
    /// That of a write. It waits for the next acknowledgement, since the target tells of no other until then.
    refused_write: Option<Box<Error>>,
}

impl Results {
    #[inline]
    pub fn len(&self) -> usize {
        self.awaited.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.awaited.is_empty()
    }

    #[inline(always)]
    pub fn expect_bytes(&mut self, fetch: Fetch) {
        self.awaited.push_back(Awaited::Bytes(fetch));
    }

    #[inline(always)]
    pub fn expect_ack(&mut self, synchronisation: Option<SlabKey>) {
        self.awaited.push_back(Awaited::Ack(synchronisation));
    }

    /// Ends the synchronisation once all that is awaited now has come.
    #[inline]
    pub fn mark(&mut self, operations: &mut Operations, synchronisation: SlabKey) {
        match self.awaited.is_empty() {
            true => self.conclude(operations, synchronisation),
            false => self.awaited.push_back(Awaited::Mark(synchronisation)),
        }
    }

    pub fn operations(&self) -> impl Iterator<Item = SlabKey> {
        self.awaited.iter().filter_map(|awaited| match *awaited {
            Awaited::Bytes(Fetch { operation, .. }) | Awaited::Ack(operation) => operation,
            Awaited::Mark(operation) => Some(operation),
        })
    }

    /// Has the next synchronisation fail, unless it will anyway.
    pub fn fail(&mut self, error: &Error) {
        self.failure.get_or_insert_with(|| error.clone().into());
    }

    #[inline]
    pub fn has_failure(&self) -> bool {
        self.failure.is_some()
    }

    #[inline]
    pub fn take_failure(&mut self) -> Option<Box<Error>> {
        self.failure.take()
    }

    #[inline]
    fn conclude(&mut self, operations: &mut Operations, synchronisation: SlabKey) {
        if let Some(operation) = operations
            .active(synchronisation)
            .filter(|it| !it.is_detached)
        {
            operation.failure = self.failure.take();
        }
        operations.settle(synchronisation, 1);
    }

    #[inline(always)]
    fn retire_oldest(&mut self, operations: &mut Operations) {
        self.awaited.pop_front();
        self.retired += 1;
        while let Some(&Awaited::Mark(synchronisation)) = self.awaited.front() {
            self.awaited.pop_front();
            self.retired += 1;
            self.conclude(operations, synchronisation);
        }
    }

    /// Counts `len` further bytes as dealt with. `each` gets every fetch that has a share of them, how
    /// many bytes come before that share, and its length.
    #[inline(always)]
    fn advance(
        &mut self,
        operations: &mut Operations,
        len: usize,
        mut each: impl FnMut(&mut Fetch, &mut Operations, usize, usize),
    ) -> Handled {
        self.fetching = self.fetching.checked_sub(len).ok_or(UNASKED)?;
        let mut before = 0;
        while before < len {
            let Some(Awaited::Bytes(fetch)) = self.awaited.front_mut() else {
                return Err(UNASKED);
            };
            let share = (fetch.len - fetch.done).min(len - before);
            each(fetch, operations, before, share);
            (fetch.done, before) = (fetch.done + share, before + share);
            if fetch.done == fetch.len {
                if let Some(operation) = fetch.operation {
                    operations.settle(operation, 1);
                }
                self.retire_oldest(operations);
            }
        }
        Ok(())
    }

    /// Where the next `len` bytes may be received in place.
    pub fn room(&mut self, len: usize) -> Option<Destination<'_>> {
        match self.awaited.front_mut()? {
            Awaited::Bytes(fetch) if len <= self.fetching.min(fetch.len - fetch.done) => {
                Extent::from(&mut fetch.buffer)
                    .part(fetch.done..fetch.done + len)
                    .room()
            }
            _ => None,
        }
    }

    #[inline(always)]
    pub fn on_answer(
        &mut self,
        operations: &mut Operations,
        payload: Payload,
        acks: u32,
    ) -> Handled {
        if let (0, 1, 1, Some(Awaited::Ack(None))) = (
            payload.len(),
            acks,
            self.awaited.len(),
            self.awaited.front(),
        ) && self.refused_write.is_none()
        {
            self.awaited.pop_front();
            self.retired += 1;
            return Ok(());
        }
        self.advance(operations, payload.len(), |fetch, _, before, len| {
            if let Payload::Bytes(bytes) = payload {
                Extent::from(&mut fetch.buffer)
                    .part(fetch.done..fetch.done + len)
                    .transfer(bytes[before..].into());
            }
        })?;
        for _ in 0..acks {
            let Some(&Awaited::Ack(synchronisation)) = self.awaited.front() else {
                return Err(UNASKED);
            };
            if let Some(error) = self.refused_write.take() {
                self.failure.get_or_insert(error);
            }
            if let Some(synchronisation) = synchronisation {
                self.conclude(operations, synchronisation);
            }
            self.retire_oldest(operations);
        }
        Ok(())
    }

    pub fn on_refusal(
        &mut self,
        operations: &mut Operations,
        withheld: usize,
        error: Error,
    ) -> Handled {
        if withheld == 0 {
            self.refused_write.get_or_insert_with(|| error.into());
            return Ok(());
        }
        let oldest = self.awaited.front();
        if !matches!(
            oldest,
            Some(Awaited::Bytes(Fetch {
                operation: Some(_),
                ..
            }))
        ) {
            self.fail(&error);
        }
        self.advance(operations, withheld, |fetch, operations, _, _| {
            if let Some(operation) = fetch.operation.and_then(|key| operations.active(key)) {
                operation.failure = Some(error.clone().into());
            }
        })
    }
}
