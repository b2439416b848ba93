//! Messages that will never be received, because their context is gone or barred or the worker closes.

use super::frame::Frame;
use super::receive::{Body, Unexpected};
use super::{Engine, State};
use crate::link::Links;
use crate::types::envelope::{Envelope, Revocation};
use crate::types::slab::SlabKey;

impl State {
    fn bar_against(&self, envelope: Envelope) -> Option<&Revocation> {
        self.bars
            .get(&envelope.context)
            .filter(|bar| (bar.covers)(envelope.tag))
    }

    /// Remembers a context of which nothing is unwanted.
    #[inline(never)]
    pub(super) fn is_unwanted(&mut self, held: SlabKey) -> bool {
        let envelope = self.held[held].message.envelope;
        if self.closing.is_none() && !self.bars.contains_key(&envelope.context) {
            self.unbarred = Some(envelope.context);
            return false;
        }
        self.closing.is_some() || self.bar_against(envelope).is_some()
    }

    /// Drops a held message that is out of matching, and tells its sender if that one waits.
    #[cold]
    pub(super) fn decline(&mut self, key: SlabKey) {
        self.forbid_retraction(key);
        let Unexpected {
            message,
            from,
            body,
        } = self.held.remove(key).expect("a held message");
        let waiting = match body {
            Body::Rts(offer) => Some(offer.send),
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

impl<L: Links> Engine<L> {
    /// Drops the waiting messages of a context that is gone.
    pub fn drop_context(&mut self, context: u64) {
        self.decline_waiting(context, |_| true);
    }

    fn decline_waiting(&mut self, context: u64, covers: impl Fn(i32) -> bool) {
        let orphans = self.state.unexpected.take_from(context, covers);
        if !orphans.is_empty() {
            orphans
                .into_iter()
                .for_each(|held| self.state.decline(held));
            self.serve_busy_peers();
        }
    }

    /// Replaces the context's bar. It applies to the messages that wait already, too.
    pub fn set_bar(&mut self, context: u64, bar: Option<Revocation>) {
        let Some(bar) = bar else {
            self.state.bars.remove(&context);
            return;
        };
        self.state.bars.insert(context, bar);
        self.state.unbarred = None;
        self.decline_waiting(context, |tag| (bar.covers)(tag));
    }
}
