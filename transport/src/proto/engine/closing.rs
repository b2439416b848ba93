//! The end of a worker: in order, or at once.

use super::progress::Engine;
use crate::datatype::Buffer;
use crate::link::Links;
use crate::proto::peer::{Operation, Stage};
use crate::types::completion::{Started, Status, Token};
use crate::types::error::Error;

impl<L: Links> Engine<L> {
    /// Declines every message that has no receive, now or later. The request ends when all sends
    /// and matched receives have; since a peer that closes declines too, two cannot deadlock.
    pub fn close(&mut self, token: Option<Token>) -> Started {
        assert!(self.closing.is_none(), "a worker closes once");
        let close = Operation::new(Stage::Closing, Buffer::empty(), None);
        let close = *(self.closing).insert(self.inner.shared.operations.insert(close));
        (self.inner.tag.receiver.unexpected).close(&mut self.inner.shared);
        self.inner.stream.close(&mut self.inner.shared);
        self.serve_busy_peers();
        self.finish_closing();
        self.inner.shared.operations.hand_over(close, token)
    }

    /// Whether the request to close has ended.
    pub fn has_closed(&mut self) -> bool {
        (self.closing).is_some_and(|close| self.inner.shared.operations.active(close).is_none())
    }

    /// Cancels the watches on peers, and all receives that have no message.
    pub fn cancel_waiting(&mut self) {
        let operations = &mut self.inner.shared.operations;
        (self.inner.tag.receiver).end_posted(operations, &Status::Cancelled, |_| true);
        operations.end_where(&Status::Cancelled, |operation| {
            matches!(operation.stage, Stage::Watching)
        });
    }

    /// Fails whatever is left, and takes its buffers back from the links.
    pub fn abandon(&mut self) {
        let is_left = |operation: &Operation| !matches!(operation.stage, Stage::Ended(_));
        if self.inner.shared.operations.iter().any(is_left) {
            for peer in self.inner.shared.peers.endpoints() {
                self.inner.lose(peer, &Error::WorkerClosed);
            }
            (self.inner.shared.operations)
                .end_where(&Status::failed(&Error::WorkerClosed), is_left);
            self.sever();
        }
    }
}
