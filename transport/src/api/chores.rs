//! Work above the engine that follows each poll: running handlers, and greeting callers.

use std::any::Any;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};

/// Polls between two looks at the clock, for chores that cost a system call.
const POLLS_PER_LOOK: u32 = 256;

/// How likely a descriptor is to have become readable since the last turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pace {
    Spinning,
    /// Some time has passed.
    Late,
    Woken,
}

/// `D` is what it belongs to.
pub(super) trait Chore<D>: Any + Send + Sync {
    /// Returns whether anything happened.
    fn run(&self, owner: &Arc<D>, pace: Pace) -> bool;

    /// Whether it has work of which no descriptor tells.
    fn is_waiting(&self, _owner: &D) -> bool {
        false
    }

    /// Drops what the program has given it, which may keep the owner alive.
    fn close(&self) {}
}

pub(super) struct Chores<D> {
    /// One of each kind.
    all: [OnceLock<Box<dyn Chore<D>>>; 2],
    has_any: AtomicBool,
    /// Threads may lose each other's counts, which only moves a look.
    polls_until_look: AtomicU32,
    may_have_slept: AtomicBool,
}

impl<D: 'static> Chores<D> {
    pub fn new() -> Self {
        Self {
            all: Default::default(),
            has_any: AtomicBool::new(false),
            polls_until_look: AtomicU32::new(0),
            may_have_slept: AtomicBool::new(false),
        }
    }

    /// The chore of that kind, which is made on first use.
    pub fn get<C: Chore<D> + Default>(&self) -> &C {
        self.has_any.store(true, Relaxed);
        let found = self.all.iter().find_map(|place| {
            let chore: &dyn Any = &**place.get_or_init(|| Box::new(C::default()));
            chore.downcast_ref()
        });
        found.expect("there is a place for each kind")
    }

    pub fn iter(&self) -> impl Iterator<Item = &dyn Chore<D>> {
        self.all.iter().map_while(|place| Some(&**place.get()?))
    }

    #[inline]
    pub fn note_pause(&self) {
        self.polls_until_look.store(0, Relaxed);
    }

    #[inline]
    pub fn note_sleep(&self) {
        self.may_have_slept.store(true, Relaxed);
        self.note_pause();
    }

    /// Returns whether anything happened.
    #[inline(always)]
    pub fn run(&self, owner: &Arc<D>) -> bool {
        self.has_any.load(Relaxed) && self.run_all(owner)
    }

    #[inline(never)]
    fn run_all(&self, owner: &Arc<D>) -> bool {
        let left = self.polls_until_look.load(Relaxed).checked_sub(1);
        (self.polls_until_look).store(left.unwrap_or(POLLS_PER_LOOK), Relaxed);
        let pace = match left {
            Some(_) => Pace::Spinning,
            None if self.may_have_slept.swap(false, Relaxed) => Pace::Woken,
            None => Pace::Late,
        };
        (self.iter()).fold(false, |has_moved, chore| chore.run(owner, pace) | has_moved)
    }
}
