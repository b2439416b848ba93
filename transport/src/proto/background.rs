//! Progress on the helper thread, which must not call the program's code.
//!
//! The only such code that the engine holds is in custom layouts. While any operation has one that
//! does not suit it, the helper serves remote memory access alone, and keeps all other news for the program's next call.

use std::time::Instant;

use rucx_params::LinkKind;

use super::arrival::{Arrivals, Handled};
use super::{Engine, State, frame};
use crate::datatype::{Buffer, Destination};
use crate::link::{Flow, Inbox, Lane, Links};
use crate::types::address::Address;
use crate::types::endpoint::Endpoint;

/// News that waits for the program.
pub(super) enum Deferred {
    Frame(Endpoint, Lane, Box<[u8]>),
    Lost(Endpoint, LinkKind, String),
}

/// The engine's side of a poll that must leave messages alone.
struct Restricted<'a>(&'a mut State);

impl Restricted<'_> {
    fn attend(
        &mut self,
        from: Endpoint,
        lane: Lane,
        handle: impl FnOnce(&mut State) -> Handled,
    ) -> Flow {
        if !self.0.peers[from.index()].is_lost
            && let Err(cause) = handle(self.0)
        {
            self.lost(
                from,
                lane.kind,
                format!("it broke the wire protocol: {cause}"),
            );
        }
        Flow::Continue
    }
}

impl Inbox for Restricted<'_> {
    fn introduce(&mut self, address: Address) -> Endpoint {
        self.0.endpoint_of(address)
    }

    fn frame(&mut self, from: Endpoint, lane: Lane, frame: &[u8]) -> Flow {
        if frame::is_rma(frame) {
            return self.attend(from, lane, |state| {
                state.handle_in_order(from, lane.kind, frame)
            });
        }
        self.0
            .deferred
            .push_back(Deferred::Frame(from, lane, frame.into()));
        Flow::Continue
    }

    /// Only buffers in one block take a landing, and those have no layout.
    fn destination(
        &mut self,
        from: Endpoint,
        _: Lane,
        head: &[u8],
        len: usize,
    ) -> Option<Destination<'_>> {
        self.0.landing(from, head, len)
    }

    fn received_in_place(&mut self, from: Endpoint, lane: Lane, head: &[u8], len: usize) -> Flow {
        self.attend(from, lane, |state| state.landed(from, lane.kind, head, len))
    }

    /// Only buffers in one block have transfers.
    fn transferred(&mut self, peer: Endpoint, id: u64, is_whole: bool) {
        self.0.transferred(peer, id, is_whole);
    }

    fn lost(&mut self, from: Endpoint, link: LinkKind, cause: String) {
        self.0.deferred.push_back(Deferred::Lost(from, link, cause));
    }
}

impl State {
    pub(super) fn catch_up(&mut self) {
        while let Some(news) = self.deferred.pop_front() {
            let mut inbox = Arrivals {
                state: self,
                shortcut: |_, _| false,
            };
            match news {
                Deferred::Frame(from, lane, frame) => _ = inbox.frame(from, lane, &frame),
                Deferred::Lost(from, link, cause) => inbox.lost(from, link, cause),
            }
        }
    }
}

impl<L: Links> Engine<L> {
    /// As [`Engine::run_timers`] and then [`Engine::progress`], but calls no layout that does not suit the helper.
    pub fn progress_in_background(&mut self, now: Instant) -> usize {
        let table = &self.state.operations.table;
        let has_custom = || {
            table
                .iter()
                .any(|(_, operation)| !operation.buffer.suits_helper())
        };
        if !(Buffer::any_is_custom() && has_custom()) {
            self.run_timers(now);
            return self.progress(|_, _| false);
        }
        self.state.is_restricted = true;
        // The program's own next call meets a fault again, and reports it.
        let _ = self.lanes.run_timers(now, &mut Restricted(&mut self.state));
        let mut events = self.lanes.poll(&mut Restricted(&mut self.state));
        for index in 0..self.state.busy.len() {
            events += self.send_queued(self.state.busy[index]);
        }
        self.state.is_restricted = false;
        events
    }
}
