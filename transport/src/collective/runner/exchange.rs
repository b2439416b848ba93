//! A blocking call of a pairwise routine whose messages all start at once. It needs no arrays, and a schedule only
//! if it waits long.

use std::ptr::NonNull;

use super::state::{Runner, Trouble};
use crate::collective::call::Call;
use crate::collective::party::Party;
use crate::collective::schedule::{Schedule, Step};
use crate::collective::transfers::{Bytes, Channel, Fault, Transfers};
use crate::datatype::{Array, Buffer};
use crate::worker::Worker;

/// Starts the call's messages. They are those of its schedule, so members may mix the two.
///
/// Each method has one condition: the bytes stay lent until the call has ended.
pub struct Exchange<'a> {
    runner: &'a mut Runner,
    party: &'a Party,
    started: usize,
}

impl Exchange<'_> {
    #[inline(always)]
    fn start(
        &mut self,
        len: usize,
        start: impl FnOnce(&mut Transfers, &mut &Worker, Channel, usize) -> Result<(), Fault>,
    ) {
        let (runner, mut worker) = (&mut *self.runner, &*self.party.common.worker);
        if runner.trouble.is_none() {
            let (members, envelope) = (&*self.party.members, runner.envelope);
            let (transfers, channel) = (
                &mut runner.executor.transfers,
                Channel { members, envelope },
            );
            if let Err(fault) = start(transfers, &mut worker, channel, self.started) {
                runner.note(fault);
            }
            runner.bytes += len;
            self.started += 1;
        }
    }

    /// # Safety
    /// The type's condition.
    #[inline(always)]
    pub unsafe fn send_block(&mut self, to: usize, start: *mut u8, len: usize) {
        // SAFETY: as the caller promises, and the index is new.
        self.start(
            len,
            #[inline(always)]
            |all, wire, channel, index| unsafe {
                all.send(wire, channel, index, to, Bytes::Block(start, len))
            },
        );
    }

    /// # Safety
    /// The type's condition.
    #[inline(always)]
    pub unsafe fn receive_block(&mut self, from: usize, start: *mut u8, len: usize) {
        // SAFETY: as the caller promises, and the index is new.
        self.start(
            len,
            #[inline(always)]
            |all, wire, channel, index| unsafe {
                all.receive(wire, channel, index, from, Bytes::Block(start, len))
            },
        );
    }

    /// # Safety
    /// The type's condition.
    #[inline(never)]
    pub unsafe fn send(&mut self, to: usize, buffer: Buffer) {
        // SAFETY: as the caller promises, and the index is new.
        self.start(buffer.len(), |all, wire, channel, index| unsafe {
            all.send_buffer(wire, channel, index, to, buffer)
        });
    }

    /// # Safety
    /// The type's condition.
    #[inline(never)]
    pub unsafe fn receive(&mut self, from: usize, buffer: Buffer) {
        // SAFETY: as the caller promises, and the index is new.
        self.start(buffer.len(), |all, wire, channel, index| unsafe {
            all.receive_buffer(wire, channel, index, from, buffer, None)
        });
    }
}

impl Runner {
    #[cold]
    fn note(&mut self, fault: Fault) {
        self.trouble = Some(Box::new(Trouble::Found(fault.into())));
    }

    /// Has `start` start at most `most` messages, and returns how many it has.
    ///
    /// # Safety
    /// As for [`Runner::begin`]. The call ends by [`Runner::end_exchange`], or else is [handed
    /// over](Runner::hand_over_exchange).
    #[inline(always)]
    pub unsafe fn begin_exchange(
        &mut self,
        party: &Party,
        call: NonNull<Call>,
        most: usize,
        start: impl FnOnce(&mut Exchange),
    ) -> u32 {
        // SAFETY: as the caller promises.
        unsafe { self.enter(party, call) };
        (party.common).count(self.call().shape.signature.routine, false, 0);
        self.executor.transfers.prepare(most);
        let (runner, started) = (self, 0);
        let mut exchange = Exchange {
            runner,
            party,
            started,
        };
        start(&mut exchange);
        exchange.started as u32
    }

    /// Whether all messages have ended, or one has failed.
    #[inline(always)]
    pub fn is_exchange_over(&mut self, started: u32) -> bool {
        self.trouble.is_some() || !self.executor.transfers.are_under_way() || {
            // SAFETY: no receive is for an array.
            let ended = unsafe { (self.executor.transfers).have_ended(0..started, &Array::EMPTY) };
            ended.map_err(|fault| self.note(fault)).unwrap_or(true)
        }
    }

    /// Returns false unless all messages have ended well.
    #[inline(always)]
    pub fn end_exchange(&mut self, party: &Party) -> bool {
        let has_ended = self.trouble.is_none() && !self.executor.transfers.are_under_way();
        if has_ended {
            self.board().inspect(|board| board.end_call(self.number));
            if self.has_many_transfers() {
                self.free_memory(party);
            }
        }
        has_ended
    }

    /// Leaves the rest to [`Runner::advance`], which looks into a long wait and winds up a failure.
    #[inline(never)]
    pub fn hand_over_exchange(&mut self, started: u32) {
        let steps = vec![Step::Await(0..started)];
        let schedule = Schedule {
            steps,
            ..Schedule::default()
        };
        self.schedules.insert(schedule, None, false);
        (self.executor.next, self.rest) = (0, None);
    }
}
