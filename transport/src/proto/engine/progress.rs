//! The engine, its polls and timers, and the protocols' turns on the link.

use std::time::{Duration, Instant};

use rucx_params::Config;

use super::state::Connections;
use crate::datatype::Buffer;
use crate::link::{FULL_ROUND, Links};
use crate::proto::dispatch::{Arrivals, Dispatcher, RmaArrivals};
use crate::proto::lanes::Lanes;
use crate::proto::peer::{Operation, Shared, Step};
use crate::proto::select::{ProtocolTable, Tuning};
use crate::proto::tag::Options;
use crate::types::completion::{Started, Status, Token};
use crate::types::endpoint::Endpoint;
use crate::types::envelope::Message;
use crate::types::error::Error;
use crate::types::periodic::Periodic;
use crate::types::slab::SlabKey;

/// How often the link's slow work is done. It bounds how late a new peer is noticed.
const LINK_INTERVAL: Duration = Duration::from_micros(250);
/// A peer that leaves a transfer untouched this long is taken to be computing.
const PATIENCE: Duration = Duration::from_micros(50);
/// Data frames for one peer before the other peers, and arriving frames, get their turn.
const BURST: usize = 64;

/// Which protocols get a turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Turns {
    All,
    /// No operation of another protocol is touched, so no custom layout is called or dropped.
    RmaOnly,
}

pub(crate) struct Engine<L> {
    pub(super) lanes: Lanes<L>,
    pub(super) inner: Dispatcher,
    tuning: Tuning,
    pub(super) may_pin: bool,
    /// The least room of a receive that was left to the progress thread and may not have ended.
    aided_room: Option<usize>,
    /// The request to close, once made.
    pub(super) closing: Option<SlabKey>,
    pub(super) connections: Connections,
    link_timers: Periodic,
    stall_check: Periodic,
    /// When the observer gets its next one.
    pub(super) next_sample: Option<Instant>,
}

impl<L: Links> Engine<L> {
    pub fn new(link: L, config: &Config, tuning: Tuning, options: Options) -> Self {
        Self {
            lanes: Lanes::new(link),
            inner: Dispatcher::new(config, options),
            tuning,
            may_pin: config.single_copy,
            aided_room: None,
            closing: None,
            connections: Connections::default(),
            link_timers: Periodic::default(),
            stall_check: Periodic::default(),
            next_sample: None,
        }
    }

    pub fn link(&mut self) -> &mut L {
        &mut self.lanes.link
    }

    /// Handles what has arrived and sends what can leave. Returns how much happened. `shortcut`
    /// may take the completion of a receive that is done, and returns whether it did.
    #[inline(always)]
    pub fn progress(&mut self, shortcut: impl FnMut(Token, Message) -> bool) -> usize {
        let frames = if self.lanes.link.has_only_rings() {
            (self.lanes.link).poll_rings(&mut Arrivals(&mut self.inner, shortcut))
        } else {
            self.poll_all_links(shortcut)
        };
        if self.inner.shared.peers.busy().is_empty() {
            return frames;
        }
        frames + self.serve_busy_peers()
    }

    /// Whether a few loads show that [`Engine::progress`] would do nothing, and no completion waits.
    #[inline(always)]
    pub fn is_idle(&mut self) -> bool {
        self.inner.shared.peers.busy().is_empty()
            && !self.has_completions()
            && self.lanes.link.is_idle()
    }

    /// Whether many receives of a few lines each await one peer.
    pub fn awaits_run(&self) -> bool {
        (self.inner.tag.receiver).awaits_run(&self.inner.shared.operations)
    }

    /// Whether a message waits for a receive.
    #[inline(always)]
    pub fn has_unexpected(&self) -> bool {
        !self.inner.tag.receiver.unexpected.is_empty()
    }

    /// Whether some probe would find a message or an error.
    pub fn may_answer_probes(&self) -> bool {
        self.has_unexpected()
            || self.inner.shared.peers.has_lost_any()
            || self.inner.tag.receiver.has_fault()
    }

    /// Out of line, so that a job on one host keeps its poll in registers.
    #[inline(never)]
    fn poll_all_links(&mut self, shortcut: impl FnMut(Token, Message) -> bool) -> usize {
        self.lanes.poll(&mut Arrivals(&mut self.inner, shortcut))
    }

    /// Does whatever is due at `now`. Call it every few microseconds while waiting.
    pub fn run_timers(&mut self, now: Instant) {
        self.inner.catch_up();
        if self.link_timers.is_due(now, LINK_INTERVAL) {
            let fault = (self.lanes).run_timers(now, &mut Arrivals(&mut self.inner, |_, _| false));
            (self.inner.tag.receiver).set_fault(&mut self.inner.shared, fault.err());
            self.inner.windows.run_timers(&mut self.inner.shared, now);
            while let Some(peer) = self.inner.shared.peers.next_unwatched(now) {
                if !self.lanes.link.watches(peer) && self.closing.is_none() {
                    self.open_path(peer, Turns::All);
                }
            }
            self.sample_if_due(now);
            self.connections.allow_looks();
        }
        if self.stall_check.is_due(now, PATIENCE) {
            for &busy in self.inner.shared.peers.busy() {
                self.inner.tag.check_for_stalls(busy);
            }
        }
        self.sever();
        if !self.connections.is_empty() || !self.inner.shared.peers.news.is_empty() {
            self.review_connections();
        }
        self.finish_closing();
    }

    /// Tells whether other threads take turns with this one on its core.
    pub fn set_core_shared(&mut self, is_shared: bool) {
        self.inner.tag.receiver.pulls.is_core_shared = is_shared;
    }

    /// Makes the next [`Engine::run_timers`] reach the link, which has reported work.
    pub fn hasten_link(&mut self) {
        self.link_timers = Periodic::default();
    }

    /// Runs the timers and makes progress on the progress thread, which must not call the program's
    /// code. While a custom layout might, it serves remote memory access alone.
    pub fn progress_in_background(&mut self, now: Instant) -> usize {
        let operations = &self.inner.shared.operations;
        let suits = |operation: &Operation| operation.buffer.suits_progress_thread();
        if !Buffer::any_is_custom() || operations.iter().all(suits) {
            self.run_timers(now);
            return self.progress(|_, _| false);
        }
        // The program's own next call meets a fault again, and reports it.
        let _ = (self.lanes).run_timers(now, &mut RmaArrivals(&mut self.inner));
        self.inner.windows.run_timers(&mut self.inner.shared, now);
        let mut events = self.lanes.poll(&mut RmaArrivals(&mut self.inner));
        for index in 0..self.inner.shared.peers.busy().len() {
            let to = self.inner.shared.peers.busy()[index];
            events += self.take_turns(to, Turns::RmaOnly);
            events += usize::from(self.inner.shared.writer(to, &mut self.lanes).transmit());
        }
        events
    }

    #[inline(never)]
    pub(super) fn serve_busy_peers(&mut self) -> usize {
        self.sever();
        if let Some(to) =
            (self.inner.windows).answer_at_once(&mut self.inner.shared, &mut self.lanes)
            && self.inner.shared.peers.busy() == [to]
            && self.inner.shared.peers[to].is_clear()
            && !self.has_work_for(to)
        {
            self.inner.shared.peers.retire_busy(0);
            return 0;
        }
        let (mut steps, mut index) = (0, 0);
        while let Some(&to) = self.inner.shared.peers.busy().get(index) {
            steps += self.send_queued(to);
            let out = &mut self.inner.shared.writer(to, &mut self.lanes);
            if self.inner.tag.receiver.pulls.poll_read(out) {
                steps += 1 + out.send_control();
            }
            match self.has_work_for(to) {
                true => index += 1,
                false => self.inner.shared.peers.retire_busy(index),
            }
        }
        steps
    }

    /// Sends what is queued for a peer, as far as the link has room. Returns how much happened.
    pub(super) fn send_queued(&mut self, to: Endpoint) -> usize {
        let steps = self.take_turns(to, Turns::All);
        let out = &mut self.inner.shared.writer(to, &mut self.lanes);
        steps + usize::from(out.transmit()) + out.let_departed_go()
    }

    /// As [`Engine::send_queued`], but lets the link gather the frames with those of the next calls.
    pub(super) fn gather_queued(&mut self, to: Endpoint) {
        self.take_turns(to, Turns::All);
        (self.inner.shared.writer(to, &mut self.lanes)).let_departed_go();
    }

    /// Sends the credit that a receive or read may have freed.
    #[inline(always)]
    pub(super) fn send_freed_credit(&mut self, to: Endpoint) {
        if self.inner.shared.peers[to].has_control() {
            self.send_queued(to);
        }
    }

    /// Sends the peer's control frames, and has the protocols take turns with their data frames.
    fn take_turns(&mut self, to: Endpoint, turns: Turns) -> usize {
        if !self.open_path(to, turns) {
            return 0;
        }
        let steps = self.take_turns_on_path(to, turns);
        self.inner.windows.after_turns(&mut self.inner.shared);
        steps
    }

    #[inline(always)]
    fn take_turns_on_path(&mut self, to: Endpoint, turns: Turns) -> usize {
        let Dispatcher {
            shared,
            tag,
            rma,
            stream,
            windows,
            ..
        } = &mut self.inner;
        let out = &mut shared.writer(to, &mut self.lanes);
        out.follow_failover();
        if turns == Turns::RmaOnly {
            let moved = |_: &usize| {
                rma.poll_send(out) == Step::Moved || windows.poll_send(out) == Step::Moved
            };
            return (0..BURST).take_while(moved).count();
        }
        tag.receiver.pulls.queue_cts(out);
        let mut steps = out.send_control();
        for frames in 0.. {
            if !(tag.sender.has_queued(to) || rma.has_queued(to) || stream.has_queued(to)) {
                out.mark_drained();
                while steps < BURST
                    && windows.has_queued(to)
                    && windows.poll_send(out) == Step::Moved
                {
                    steps += 1;
                }
                break;
            } else if frames == BURST {
                break;
            }
            let mut turn = out.peer.turn;
            let step = turn.take(4, |protocol| match protocol {
                0 => tag.poll_send(out),
                1 => rma.poll_send(out),
                2 => stream.poll_send(out),
                _ => windows.poll_send(out),
            });
            out.peer.turn = turn;
            if step == Step::NoRoom {
                steps += usize::from(tag.sender.pushes.bypass_full_lane(out));
            }
            if step != Step::Moved {
                break;
            }
            steps += 1;
            if tag.sender.pushes.take_end_of_turn() {
                steps += FULL_ROUND;
                break;
            }
        }
        steps + out.send_control()
    }

    pub(super) fn open_path(&mut self, to: Endpoint, turns: Turns) -> bool {
        let peer = &mut self.inner.shared.peers[to];
        if peer.is_unopened() {
            match self.lanes.connect(to, peer.address()) {
                Ok(route) => peer.open(route.lane, ProtocolTable::new(&self.tuning, &route)),
                // Closing would end messages too. The program's next call gets the same answer.
                Err(_) if turns == Turns::RmaOnly => {}
                Err(cause) => {
                    let peer = peer.label();
                    self.inner
                        .close_path(to, &Error::Unreachable { peer, cause });
                }
            }
        }
        self.inner.shared.peers[to].is_open()
    }

    /// Takes back from the link the buffers of operations that have failed. It must come before the
    /// link's next write after the caller has learnt of the failure.
    #[inline]
    pub(super) fn sever(&mut self) {
        while let Some(peer) = self.inner.shared.peers.next_severed() {
            self.lanes.disconnect(peer);
        }
    }

    /// Lets the first frames of a new operation leave, and gives it to its caller.
    pub(super) fn launch(
        &mut self,
        to: Endpoint,
        queued: Result<SlabKey, Error>,
        token: Option<Token>,
    ) -> Started {
        let operation = match queued {
            Ok(operation) => operation,
            Err(error) => return Started::Finished(Status::Failed(Box::new(error))),
        };
        self.lanes.link.expect(to);
        self.gather_queued(to);
        self.inner.shared.operations.hand_over(operation, token)
    }

    fn has_work_for(&mut self, to: Endpoint) -> bool {
        self.inner.shared.peers[to].has_control()
            || self.inner.tag.has_work(to)
            || self.inner.rma.has_work(to)
            || self.inner.stream.has_queued(to)
            || self.inner.windows.has_work(to)
            || (self.inner.shared.writer(to, &mut self.lanes)).is_gathering()
    }

    /// Whether something waits for a later call to send it.
    #[inline]
    pub fn has_work(&mut self) -> bool {
        (0..self.inner.shared.peers.busy().len())
            .any(|index| self.has_work_for(self.inner.shared.peers.busy()[index]))
    }

    /// Whether something that has been started would wait for a later call here.
    #[inline]
    pub fn needs_progress(&mut self) -> bool {
        self.inner.shared.operations.rendezvous_needs_sender()
            || self.has_work()
            || self.lanes.link.is_connecting()
            || self.aided_room.is_some() && self.aids_receive()
    }

    /// Has [`Engine::needs_progress`] count a receive with so much `room`, unless its message will arrive
    /// without. `from` is the peer that it names, if it names one.
    pub fn aid_receive(&mut self, from: Option<Endpoint>, room: usize) {
        let peer = from.map(|from| &self.inner.shared.peers[from]);
        let open = peer.filter(|peer| peer.is_open());
        if open.is_none_or(|peer| room >= peer.protocols().least_aided()) {
            self.aided_room = Some(self.aided_room.map_or(room, |least| least.min(room)));
        }
    }

    /// Receives are not told apart here, so any operation, or any receive as long, passes for that one.
    fn aids_receive(&mut self) -> bool {
        let (operations, receiver) = (&self.inner.shared.operations, &self.inner.tag.receiver);
        let may_last = |room| operations.under_way() > 0 || receiver.may_await(operations, room);
        self.aided_room = self.aided_room.filter(|&room| may_last(room));
        // The progress thread might have to keep every frame for the program.
        self.aided_room.is_some() && !Buffer::any_is_custom()
    }

    /// Whether a receive is posted, and the progress thread would not have to keep every frame for the program.
    pub fn can_fill_receives(&self) -> bool {
        self.inner.tag.receiver.posted_count() > 0 && !Buffer::any_is_custom()
    }

    /// How many requests have yet to end, watches aside.
    pub fn awaited(&self) -> usize {
        self.inner.tag.receiver.posted_count() + self.inner.shared.operations.under_way()
    }

    pub(super) fn finish_closing(&mut self) {
        let Shared { peers, operations } = &mut self.inner.shared;
        if let Some(close) = self.closing
            && operations.active(close).is_some()
            && (peers.busy().iter()).all(|&peer| self.lanes.has_hung_up(peer))
            && !(operations.iter()).any(|operation| operation.stage.is_moving())
            && self.lanes.is_delivered()
        {
            operations.end(close, Status::Done(Message::default()));
        }
    }
}
