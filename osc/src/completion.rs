//! Waiting for accesses by frames to be complete, and the polls of calls that need not wait.

use std::sync::atomic::Ordering::Relaxed;

use rucx::raw::window::{Closing, Signal};
use rucx::raw::{Status, Waiter};

use crate::epochs::{Depth, Ranks};
use crate::fault::Outcome;
use crate::peer::Peer;
use crate::window::Window;

/// Where no frame is to be served, one call in so many polls for the program's other requests.
const CALLS_PER_POLL: u32 = 64;
/// The synchronisations that are under way together. More would only take a longer stack.
const WAVE: usize = 64;
pub const ACCESSES: &str = "the end of its accesses to";

impl Depth {
    #[inline(always)]
    pub fn closing(self) -> Closing {
        Closing {
            is_remote: self == Self::Remote,
            ..Closing::default()
        }
    }
}

#[inline(always)]
pub fn outcome_of(status: Status) -> Outcome {
    match status {
        Status::Failed(error) => Err(error.into()),
        _ => Ok(()),
    }
}

impl Window {
    /// Follows an access by frames that may be incomplete to that depth.
    #[inline(always)]
    pub fn note_incomplete(&self, peer: &Peer, depth: Depth) {
        if !peer.is_listed[depth as usize].get() {
            self.list(peer, depth);
        }
    }

    #[inline(never)]
    fn list(&self, peer: &Peer, depth: Depth) {
        let (mut epochs, is_listed) = (self.epochs.lock(), &peer.is_listed[depth as usize]);
        if !is_listed.get() {
            epochs.incomplete[depth as usize].push(peer.rank);
            is_listed.set(true);
        }
    }

    /// Empties the list of those that may be incomplete to that depth. No other thread may be in an access.
    #[inline]
    pub fn take_incomplete(&self, depth: Depth) -> Ranks {
        let ranks = std::mem::take(&mut self.epochs.lock().incomplete[depth as usize]);
        ranks
            .iter()
            .for_each(|&rank| self.peers[rank].is_listed[depth as usize].set(false));
        ranks
    }

    /// For the end of an epoch in which no target is left incomplete.
    pub fn forget_incomplete(&self) {
        [Depth::Local, Depth::Remote]
            .into_iter()
            .for_each(|depth| drop(self.take_incomplete(depth)));
    }

    /// As [`Window::synchronise`], and returns whether it has waited.
    #[inline]
    pub fn try_synchronise(&self, peer: &Peer, closing: Closing) -> Outcome<bool> {
        let quick = self.engine.try_synchronise(peer.channel, closing);
        quick.or_else(|rest| self.synchronise_slowly(peer, rest))
    }

    #[inline(never)]
    fn synchronise_slowly(&self, peer: &Peer, closing: Closing) -> Outcome<bool> {
        let waiter = Waiter::new();
        match self
            .engine
            // SAFETY: this returns only once the operation has ended.
            .synchronise(peer.channel, closing, Some(unsafe { waiter.token() }))
            .finished()
        {
            Some(status) => outcome_of(status).map(|()| false),
            None => outcome_of(self.wait_for(peer, ACCESSES, || waiter.take())).map(|()| true),
        }
    }

    #[inline(always)]
    pub fn synchronise(&self, peer: &Peer, closing: Closing) -> Outcome {
        self.try_synchronise(peer, closing).map(drop)
    }

    /// As [`Window::synchronise`] with each of the ranks that has a closing, all at once. It goes on
    /// after a failure, and returns the first.
    pub fn synchronise_all(
        &self,
        ranks: &[usize],
        closing: impl Fn(&Peer) -> Option<Closing>,
    ) -> Outcome {
        if let &[rank] = ranks {
            return closing(&self.peers[rank]).map_or(Ok(()), |closing| {
                self.synchronise(&self.peers[rank], closing)
            });
        }
        let mut outcome = Ok(());
        for wave in ranks.chunks(WAVE) {
            let (waiters, mut is_pending) = ([const { Waiter::new() }; WAVE], [false; WAVE]);
            for (index, peer) in wave.iter().map(|&rank| &self.peers[rank]).enumerate() {
                let start = |closing| {
                    self.engine.synchronise(
                        peer.channel,
                        closing,
                        // SAFETY: the next loop waits for each that does not end at once.
                        Some(unsafe { waiters[index].token() }),
                    )
                };
                match closing(peer).map(|closing| start(closing).finished()) {
                    Some(Some(status)) => outcome = outcome.and(outcome_of(status)),
                    started => is_pending[index] = started.is_some(),
                }
            }
            for (index, &rank) in wave
                .iter()
                .enumerate()
                .filter(|&(index, _)| is_pending[index])
            {
                outcome = outcome.and(outcome_of(self.wait_for(
                    &self.peers[rank],
                    ACCESSES,
                    || waiters[index].take(),
                )));
            }
        }
        outcome
    }

    /// Waits for one such signal of the peer's. `what` names it in the report of a stall.
    #[inline]
    pub fn await_signal(&self, peer: &Peer, signal: Signal, what: &'static str) -> Outcome {
        if self.engine.poll_for_signal(peer.channel, signal) {
            return Ok(());
        }
        self.wait_for(peer, what, || {
            match self.engine.take_signal(peer.channel, signal) {
                Ok(has_come) => has_come.then_some(Ok(())),
                Err(error) => Some(Err(error.into())),
            }
        })
    }

    /// For a call that has had nothing to wait for. The program may repeat it until a peer has acted,
    /// and that peer may need this process to serve it.
    #[inline(always)]
    pub fn keep_pace(&self, target: Option<&Peer>) -> Outcome {
        // Threads may lose each other's updates, which only delays a poll.
        match self.calls_until_poll.load(Relaxed) {
            0 => self.poll(target),
            calls => {
                self.calls_until_poll.store(calls - 1, Relaxed);
                Ok(())
            }
        }
    }

    /// A target that has died leaves its memory mapped, so only this tells of its loss.
    #[inline(never)]
    fn poll(&self, target: Option<&Peer>) -> Outcome {
        let calls = if self.terms.is_all_mappable {
            CALLS_PER_POLL
        } else {
            1
        };
        self.calls_until_poll.store(calls - 1, Relaxed);
        self.runtime().poll(calls);
        let loss = target.and_then(|peer| self.runtime().worker().loss_of(peer.endpoint));
        loss.map_or(Ok(()), |error| Err(Box::new(error).into()))
    }
}
