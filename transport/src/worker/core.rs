//! What a worker's lock guards: the engine, its timers, and who sleeps on its links.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::duty::Duty;
use super::task::TaskRef;
use super::wakeup::Wakeup;
use crate::datatype::Buffer;
use crate::link::{Link, LinkSet};
use crate::proto::Engine;
use crate::types::endpoint::Endpoint;

/// Polls between two looks at the clock.
const POLLS_PER_CLOCK: u32 = 256;
/// Copying so many bytes takes longer than a poll.
const BYTES_PER_POLL: usize = 4096;
/// Such a transfer takes far longer than setting the alarm, and a late start would show.
const LEAST_URGENT: usize = 4 << 20;
/// Glances between two polls. They run no timers, and so see no new peer.
const GLANCES: u32 = 31;
/// The clock is half of a glance's cost. After so many in one of its ticks, three in four do without.
const TIGHT_LOOP: u32 = 1024;
const UNCLOCKED: u32 = 3;
/// A wake-up that crosses the request for it is missed, so the first sleep is short.
const FIRST_SLEEP: Duration = Duration::from_micros(200);
/// Bounds how late the links' timers fire.
const LONG_SLEEP: Duration = Duration::from_millis(50);

/// How long to sleep after [`Core::work_before_sleep`], given whether the last such sleep ran its
/// full time.
pub(super) fn sleep_time(slept_through: bool) -> Duration {
    if slept_through {
        LONG_SLEEP
    } else {
        FIRST_SLEEP
    }
}

pub(super) struct Core {
    pub engine: Engine<LinkSet>,
    polls: u64,
    polls_until_clock: u32,
    glances_left: u32,
    glances_in_tick: u32,
    /// A glance skips the clock if `glances_left` has one of these bits.
    unclocked: u32,
    epoch: u32,
    warn: fn(&str),
    /// Present while the progress thread, or the program's event loop, relies on the links to wake it.
    /// Any other poll may undo that.
    sleeper: Option<Arc<Wakeup>>,
    /// Present while the progress thread runs.
    pub duty: Option<Duty>,
    /// The duty lasts for as long as any receive is posted. A short one needs no help itself, but its sender
    /// may wait for the match, or for room.
    covers_receives: bool,
    pub tasks: Vec<TaskRef>,
    /// With those that a poll has taken out.
    pub task_count: usize,
}

fn calls_for_duty(engine: &mut Engine<LinkSet>, covers_receives: bool, tasks: usize) -> bool {
    tasks > 0 || engine.needs_progress() || covers_receives && engine.can_fill_receives()
}

impl Core {
    pub fn new(engine: Engine<LinkSet>, warn: fn(&str)) -> Self {
        Self {
            engine,
            polls: 0,
            polls_until_clock: 1,
            glances_left: 0,
            glances_in_tick: 0,
            unclocked: 0,
            epoch: 0,
            warn,
            sleeper: None,
            duty: None,
            covers_receives: false,
            tasks: Vec::new(),
            task_count: 0,
        }
    }

    #[inline(always)]
    pub fn count_poll(&mut self) {
        self.polls += 1;
        self.polls_until_clock -= 1;
        if self.polls_until_clock == 0 {
            self.run_timers(Instant::now());
        }
    }

    /// Whether a glance is allowed, and shows that a poll would do nothing. They end when the coarse clock
    /// moves, which `is_within_tick` tells.
    #[inline(always)]
    pub fn glance(&mut self, is_within_tick: impl FnOnce() -> bool) -> bool {
        let is_allowed =
            self.glances_left & self.unclocked != 0 || self.glances_left > 0 && is_within_tick();
        let is_idle = is_allowed && self.engine.is_idle();
        if is_idle {
            self.glances_left -= 1;
        }
        is_idle
    }

    /// The coarse clock has moved, so the program may have slowed down.
    pub fn begin_tick(&mut self, now: Instant) {
        (self.glances_left, self.glances_in_tick, self.unclocked) = (0, 0, 0);
        self.run_timers(now);
    }

    /// Lets glances stand in for up to `most` of the next polls. Returns how many are new.
    #[inline]
    pub fn allow_glances(&mut self, most: u32) -> u32 {
        let glances = most.min(GLANCES) * u32::from(self.task_count == 0);
        let renewed = glances.saturating_sub(std::mem::replace(&mut self.glances_left, glances));
        self.polls_until_clock = self.polls_until_clock.saturating_sub(renewed).max(1);
        self.glances_in_tick = self.glances_in_tick.saturating_add(renewed);
        self.unclocked = UNCLOCKED * u32::from(self.glances_in_tick > TIGHT_LOOP);
        renewed
    }

    #[inline(never)]
    pub fn run_timers(&mut self, now: Instant) {
        self.polls_until_clock = POLLS_PER_CLOCK;
        self.epoch = self.epoch.wrapping_add(1);
        self.wake_sleeper();
        if let Some(duty) = &mut self.duty {
            duty.note_poll(now, || self.task_count > 0 || self.engine.needs_progress());
            duty.postpone(now, || {
                calls_for_duty(&mut self.engine, self.covers_receives, self.task_count)
            });
            self.covers_receives &= duty.is_on();
        }
        self.engine.run_timers(now);
        self.print_warnings();
    }

    pub fn print_warnings(&mut self) {
        while let Some(warning) = self.engine.next_warning() {
            (self.warn)(&warning);
        }
    }

    /// How many there have been, wrapping around.
    pub fn polls(&self) -> u32 {
        self.polls as u32
    }

    /// Changes with every poll.
    pub fn activity(&self) -> (u32, u32) {
        (self.epoch, self.polls_until_clock)
    }

    #[inline(always)]
    fn wake_sleeper(&mut self) {
        if let Some(wakeup) = self.sleeper.take() {
            wakeup.wake();
        }
    }

    #[inline(always)]
    pub fn has_sleeper(&self) -> bool {
        self.sleeper.is_some()
    }

    /// Wakes whoever sleeps on the links, if something waits to be sent.
    #[inline(always)]
    pub fn wake_sleeper_for_work(&mut self) {
        if self.sleeper.is_some() && self.engine.has_work() {
            self.wake_sleeper();
        }
    }

    /// Puts the progress thread on duty, if something that has been started needs further progress.
    #[inline]
    pub fn hand_to_progress_thread(&mut self) {
        if self.engine.needs_progress() {
            self.renew_duty();
        }
    }

    #[inline]
    fn renew_duty(&mut self) {
        if let Some(duty) = &mut self.duty {
            duty.renew();
            // This counts as activity, so a thread that is woken waits for the end of a burst.
            self.epoch = self.epoch.wrapping_add(1);
            self.wake_sleeper();
        }
    }

    /// A glance would not advance it.
    #[inline]
    pub fn add_task(&mut self, task: TaskRef) {
        self.tasks.push(task);
        self.task_count += 1;
        self.glances_left = 0;
        self.renew_duty();
    }

    /// Asks to be woken for whatever the links or the tasks wait for. False if that has happened already.
    pub fn request_wakeup(&mut self) -> bool {
        // SAFETY: the lock keeps the tasks from everybody else.
        let prepare = |task: &TaskRef| unsafe { task.0.as_ref().prepare_sleep() };
        self.tasks.iter().all(prepare) && self.engine.link().request_wakeup()
    }

    #[inline(always)]
    pub fn covers_receives(&self) -> bool {
        self.covers_receives
    }

    /// Whether nothing but posted receives keeps the progress thread on duty.
    pub fn only_covers_receives(&mut self) -> bool {
        !self.duty.as_ref().is_some_and(Duty::serves_peers)
            && self.task_count == 0
            && !self.engine.needs_progress()
    }

    /// Puts the progress thread on duty until no receive is posted.
    #[cold]
    pub fn cover_receives(&mut self) {
        self.covers_receives = true;
        if let Some(duty) = &mut self.duty {
            duty.renew();
        }
    }

    /// Has the progress thread fill a long receive, should the program leave it.
    #[inline(never)]
    pub fn aid_receive(&mut self, from: Option<Endpoint>, room: usize) {
        self.engine.aid_receive(from, room);
        // Its copy takes as long as many polls, between which the alarm would go off.
        let polls = (room / BYTES_PER_POLL).try_into().unwrap_or(u32::MAX);
        self.polls_until_clock = self.polls_until_clock.saturating_sub(polls).max(1);
        self.hand_over_transfer(room);
    }

    /// As [`Core::hand_to_progress_thread`], after the start of a transfer of `len` bytes.
    #[inline]
    pub fn hand_over_transfer(&mut self, len: usize) {
        if len >= LEAST_URGENT
            && let Some(duty) = &mut self.duty
        {
            duty.hasten();
        }
        self.hand_to_progress_thread();
    }

    /// Ends the progress thread's duty if nothing calls for it, and returns whether it did.
    pub fn end_duty(&mut self) -> bool {
        let duty = self.duty.as_mut().expect("the progress thread is running");
        let is_over = duty
            .end_unless(|| calls_for_duty(&mut self.engine, self.covers_receives, self.task_count));
        if is_over {
            (self.sleeper, self.covers_receives) = (None, false);
            self.engine.link().cancel_wakeup();
        }
        is_over
    }

    /// After a sleep, no link may pass up its next turn.
    pub fn end_sleep(&mut self) {
        self.engine.link().cancel_wakeup();
        self.engine.hasten_link();
    }

    /// Does a round of work. If there was none, it asks the links for a wake-up and returns true.
    /// `more` adds to the round, and returns how much happened.
    pub fn work_before_sleep(
        &mut self,
        wakeup: &Arc<Wakeup>,
        slept_through: bool,
        more: impl FnOnce(&mut Self) -> usize,
    ) -> bool {
        match slept_through {
            true => self.engine.link().interrupt_sleep(),
            false => self.engine.link().cancel_wakeup(),
        }
        self.engine.hasten_link();
        let is_needed = self.task_count > 0 || self.engine.needs_progress();
        let events = self.engine.progress_in_background(Instant::now()) + more(self);
        self.print_warnings();
        if let Some(duty) = self.duty.as_mut().filter(|_| events > 0) {
            duty.note_work(is_needed);
        }
        let is_quiet = events == 0
            && match Buffer::any_is_custom() {
                // The tasks then get no turn here, whatever has come for them.
                true => self.engine.link().request_wakeup(),
                false => self.request_wakeup(),
            };
        self.sleeper = is_quiet.then(|| wakeup.clone());
        // The program's next poll then wakes the sleeper, and takes what was kept for it.
        (self.polls_until_clock, self.glances_left) = (1, 0);
        is_quiet
    }
}
