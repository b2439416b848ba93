//! Messages that will never be received, because their context is gone or barred or the worker closes.

use super::frame::Frame;
use super::receive::{Body, Held};
use super::{Engine, State};
use crate::link::Link;
use crate::message::{Bar, Envelope};
use crate::slab::SlabKey;

impl State {
    fn bar_against(&self, envelope: Envelope) -> Option<&Bar> {
        self.bars
            .get(&envelope.context)
            .filter(|bar| (bar.covers)(envelope.tag))
    }

    #[cold]
    pub(super) fn is_unwanted(&self, held: SlabKey) -> bool {
        self.closing.is_some() || self.bar_against(self.held[held].message.envelope).is_some()
    }

    /// Drops a held message that is out of matching, and tells its sender if that one waits.
    #[cold]
    pub(super) fn decline(&mut self, key: SlabKey) {
        let Held {
            message,
            from,
            body,
        } = self.held.remove(key).expect("a held message");
        let waiting = match body {
            Body::Offer(offer) => Some(offer.send),
            Body::Eager { acknowledge, .. } => {
                self.release_credit(from, message.len);
                acknowledge
            }
        };
        if let Some(send) = waiting {
            let code = self.bar_against(message.envelope).map_or(0, |bar| bar.code);
            self.notify(from, Frame::Declined { send, code }, None);
        }
    }
}

impl<L: Link> Engine<L> {
    /// Drops the waiting messages of a context that is gone, so that they cannot match in the
    /// next context with that number.
    pub fn drop_context(&mut self, context: u64) {
        self.decline_waiting(|envelope| envelope.context == context);
    }

    fn decline_waiting(&mut self, unwanted: impl Fn(Envelope) -> bool) {
        if !self.state.unexpected.is_empty() {
            let orphans = self.state.unexpected.take_all(unwanted);
            orphans
                .into_iter()
                .for_each(|held| self.state.decline(held));
            self.serve_busy_peers();
        }
    }

    /// Replaces the context's bar. It applies to the messages that wait already, too.
    pub fn set_bar(&mut self, context: u64, bar: Option<Bar>) {
        let Some(bar) = bar else {
            self.state.bars.remove(&context);
            return;
        };
        self.state.bars.insert(context, bar);
        self.decline_waiting(|envelope| envelope.context == context && (bar.covers)(envelope.tag));
    }
}
