//! Buffered sends, and their room in the buffer that the program has attached.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use rucx::raw::{Block, Buffer, Message, Pending, SendState};
use rucx_ompi::pml::{AttachedBlock, Call, ERR_BUFFER, Mode, SUCCESS};
use rucx_ompi::request::Outcome;

use crate::Pml;
use crate::blocking::Needs;
use crate::comm::CommState;
use crate::completion::{BufferedCopy, Waiter, blank, described};
use crate::stall::Awaited;

impl Pml {
    /// Copies the message into the attached buffer, and sends it from there.
    ///
    /// # Safety
    /// The call's buffer is valid.
    #[inline(never)]
    pub unsafe fn send_buffered(&self, call: &Call, state: &CommState) -> Outcome {
        // SAFETY: as the caller promises; the buffer is gone when this call returns.
        let mut original = unsafe { self.buffer(call, true) };
        let len = original.len();
        let (mut block, mut copy) = (None, Buffer::empty());
        if len > 0 {
            let Some(room) = self.attached_block(len) else {
                return blank(ERR_BUFFER, false);
            };
            // SAFETY: the block has `len` bytes, and its waiter keeps it until the send ends.
            unsafe {
                original.pack_all(std::slice::from_raw_parts_mut(room.as_ptr(), len));
                copy = Block::new(room.as_ptr(), len).into();
            }
            block = Some(room);
        }
        let keeper = Box::new(BufferedCopy {
            _block: block,
            _comm: state.hold(),
        });
        let keeper = NonNull::from(Box::leak(keeper));
        let token = Waiter::Buffered(keeper).token();
        let sent = described(
            Message {
                envelope: state.envelope(call.tag),
                len,
            },
            SUCCESS,
        );
        let started = self.start_send(call, state, Mode::BUFFERED, copy, token);
        let Some(outcome) = self.outcome_if_ended(started) else {
            // The link may be gathering sends, and the program has no request to wait for.
            self.worker.advance();
            self.worker.leave();
            return sent;
        };
        // SAFETY: the engine has not kept the token.
        drop(unsafe { Box::from_raw(keeper.as_ptr()) });
        outcome
    }

    /// A program may know by any means that its earlier messages have been received, and count on
    /// their room. So this fails only once every send that has matched has given its room back.
    fn attached_block(&self, len: usize) -> Option<AttachedBlock> {
        // A failure makes progress, which usually frees enough.
        let attempt = || AttachedBlock::new(len);
        attempt().or_else(attempt).or_else(|| {
            self.worker.read_all_links();
            loop {
                let (freed, has_matched) =
                    (self.freed_copies.load(Relaxed), self.has_matched_copy());
                let room = attempt().or_else(attempt);
                if room.is_some() || !has_matched {
                    return room;
                }
                let is_freed = || (self.freed_copies.load(Relaxed) != freed).then_some(());
                self.block_on(Needs::Engine, || Awaited::Drain, is_freed);
            }
        })
    }

    fn has_matched_copy(&self) -> bool {
        self.worker
            .snapshot()
            .pending
            .iter()
            .any(|&(pending, token)| {
                let is_matched = matches!(
                    pending,
                    Pending::Send {
                        state: SendState::Matched,
                        ..
                    }
                );
                is_matched && token.is_some_and(Waiter::is_buffered)
            })
    }
}
