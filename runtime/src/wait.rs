//! The runtime's hook in the engine's wait loop, and what an adapter adds to it.

use std::time::Duration;

use rucx::raw::{CompletionHandler, IdleHook};
use rucx_ompi::process;

use crate::turns::{DEBT_PER_TURN, Turns};
use crate::watch::{Explain, StallTimer};

/// A nonblocking collective goes one round in each turn, even if the next one's messages are here already.
/// So a wait that only Open MPI can end gives it so many more after an event, before it yields.
const FURTHER_TURNS: u8 = 2;

/// What a blocked call adds to the debt for Open MPI's next turn. A debt of 128 earns one, as
/// any sleep does.
#[derive(Clone, Copy)]
pub struct Weights {
    pub poll: u32,
    /// One in which something has happened, which Open MPI may have to follow up.
    pub fruitful_poll: u32,
    pub yielding: u32,
}

/// A blocked call, as its adapter knows it.
pub trait Wait {
    /// Tells others that this thread may be asleep, for as long as it lives.
    type Announcement;

    #[inline(always)]
    fn handler(&self) -> impl CompletionHandler {}

    fn weights(&self) -> Weights;

    /// Whether a store that this thread's polls do not see may end the wait. The result is then asked
    /// for after every poll.
    fn watches_memory(&self) -> bool;

    /// With `None` the thread only yields. Otherwise the result is asked for once more before the sleep.
    /// Nothing has moved for `idle`.
    fn before_sleep(&mut self, idle: Duration) -> Option<Self::Announcement>;

    /// Follows each of Open MPI's turns.
    #[inline(always)]
    fn after_turn(&self) {}

    /// Asked only in a long wait.
    fn awaited(&self) -> impl Explain;
}

/// A collective's wait, which another process's store may end. The function comes before each sleep.
pub struct Announcing<'a, W>(pub W, pub &'a dyn Fn());

impl<W: Wait> Wait for Announcing<'_, W> {
    type Announcement = W::Announcement;

    #[inline(always)]
    fn weights(&self) -> Weights {
        self.0.weights()
    }

    #[inline(always)]
    fn watches_memory(&self) -> bool {
        true
    }

    fn before_sleep(&mut self, idle: Duration) -> Option<W::Announcement> {
        self.0.before_sleep(idle).inspect(|_| self.1())
    }

    #[inline(always)]
    fn after_turn(&self) {
        self.0.after_turn();
    }

    #[inline(always)]
    fn awaited(&self) -> impl Explain {
        self.0.awaited()
    }
}

pub(crate) struct Hook<'a, W> {
    turns: &'a Turns,
    timer: StallTimer<'a>,
    wait: W,
    further_turns: u8,
}

impl<'a, W> Hook<'a, W> {
    #[inline(always)]
    pub fn new(turns: &'a Turns, timer: StallTimer<'a>, wait: W) -> Self {
        Self {
            turns,
            timer,
            wait,
            further_turns: 0,
        }
    }
}

impl<W: Wait> IdleHook for Hook<'_, W> {
    type Announcement = W::Announcement;

    #[inline(always)]
    fn handler(&self) -> impl CompletionHandler {
        self.wait.handler()
    }

    #[inline(always)]
    fn is_watchful(&self) -> bool {
        self.wait.watches_memory()
    }

    #[inline(always)]
    fn take_turn(&mut self, idle: impl FnOnce() -> Duration) -> Option<bool> {
        if !self.turns.is_due() {
            return None;
        }
        let idle = idle();
        // After the turn, what it has waited for may have ended.
        self.timer.attend(idle, || self.wait.awaited());
        let has_events = self.turns.take();
        self.wait.after_turn();
        if self.wait.weights().poll >= DEBT_PER_TURN {
            self.further_turns = if has_events {
                FURTHER_TURNS
            } else {
                self.further_turns
            };
            if self.further_turns > 0 {
                self.further_turns -= 1;
                self.turns.owe(DEBT_PER_TURN);
            }
        }
        Some(has_events || self.timer.look(idle, || self.wait.awaited()))
    }

    #[inline(always)]
    fn after_poll(&mut self, events: usize) {
        if events > 0 {
            self.further_turns = FURTHER_TURNS;
        }
        self.turns.owe(match events {
            0 => self.wait.weights().poll,
            _ => self.wait.weights().fruitful_poll,
        });
    }

    #[inline(always)]
    fn after_rest(&mut self, has_slept: bool) {
        self.turns.owe(match has_slept {
            true => DEBT_PER_TURN,
            false => self.wait.weights().yielding,
        });
    }

    #[inline(always)]
    fn before_sleep(&mut self, idle: Duration) -> Option<W::Announcement> {
        // Such a window's traffic wakes no sleeper, and may wait for a turn here.
        match process::has_foreign_windows() {
            true => None,
            false => self.wait.before_sleep(idle),
        }
    }
}
