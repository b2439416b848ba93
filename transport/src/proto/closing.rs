//! The end of a worker: in order, or at once.

use super::operation::{Operation, Stage};
use super::{Engine, State};
use crate::datatype::Buffer;
use crate::link::Links;
use crate::types::completion::{Started, Status, Token};
use crate::types::endpoint::Endpoint;
use crate::types::envelope::Message;
use crate::types::error::Error;

impl<L: Links> Engine<L> {
    /// Cancels the watches on peers, and all receives that have no message.
    pub fn cancel_waiting(&mut self) {
        for receiver in self.state.posted.take_all(|_| true) {
            let receive = self.state.operation_of(receiver);
            self.state.operations.end(receive, Status::Cancelled);
        }
        let is_watching = |operation: &Operation| matches!(operation.stage, Stage::Watching);
        self.state.end_where(&Status::Cancelled, is_watching);
    }

    /// Fails whatever is left, and takes its buffers back from the links.
    pub fn abandon(&mut self) {
        let is_left = |operation: &Operation| !matches!(operation.stage, Stage::Ended(_));
        if self
            .state
            .operations
            .table
            .iter()
            .any(|(_, operation)| is_left(operation))
        {
            for peer in 0..self.state.peers.len() as u32 {
                self.state.lose(Endpoint(peer), Error::WorkerClosed);
            }
            self.state.fail_where(&Error::WorkerClosed, is_left);
            self.sever();
        }
    }

    /// Whether the request to close has ended.
    pub fn has_closed(&mut self) -> bool {
        let State {
            closing,
            operations,
            ..
        } = &mut self.state;
        closing.is_some_and(|close| operations.active(close).is_none())
    }

    pub(super) fn finish_closing(&mut self) {
        let State {
            closing: Some(close),
            operations,
            busy,
            ..
        } = &mut self.state
        else {
            return;
        };
        let is_moving = |operation: &Operation| {
            !matches!(
                operation.stage,
                Stage::Posted | Stage::Watching | Stage::Closing | Stage::Ended(_)
            )
        };
        if operations.active(*close).is_some()
            && busy.iter().all(|&peer| self.lanes.has_hung_up(peer))
            && !operations
                .table
                .iter()
                .any(|(_, operation)| is_moving(operation))
            && self.lanes.is_delivered()
        {
            operations.end(*close, Status::Done(Message::default()));
        }
    }

    /// Declines every message that has no receive, now or later. The request ends when all sends
    /// and matched receives have; since a peer that closes declines too, two cannot deadlock.
    pub fn close(&mut self, token: Option<Token>) -> Started {
        let close = Operation::new(Stage::Closing, Buffer::empty(), None);
        let close = self.state.operations.insert(close);
        assert!(
            self.state.closing.replace(close).is_none(),
            "a worker closes once"
        );
        (self.state.unexpected, self.state.unbarred) = Default::default();
        let orphans: Vec<_> = self.state.held.iter().map(|(held, _)| held).collect();
        orphans
            .into_iter()
            .for_each(|held| self.state.decline(held));
        (0..self.state.peers.len() as u32)
            .for_each(|peer| self.state.review_stream(Endpoint(peer)));
        self.serve_busy_peers();
        self.finish_closing();
        self.state.operations.hand_over(close, token)
    }
}
