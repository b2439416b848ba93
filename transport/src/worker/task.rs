//! What a task is, and how it reaches the engine from either kind of thread.

use std::ptr::NonNull;

use smallvec::SmallVec;

use crate::link::LinkSet;
use crate::proto::Engine;
use crate::types::completion::Token;

pub(crate) trait Task: Sync {
    /// Does what it can without waiting, and returns whether it is to be advanced again.
    ///
    /// # Safety
    /// Calls do not overlap, and none follows the last.
    unsafe fn advance(&self, port: &mut Port) -> bool;

    /// Asks to be woken by whatever the engine would not notice. False if that has happened already.
    ///
    /// # Safety
    /// As for [`Task::advance`].
    unsafe fn prepare_sleep(&self) -> bool;
}

pub(super) struct TaskRef(pub NonNull<dyn Task>);

// SAFETY: a task is `Sync`.
unsafe impl Send for TaskRef {}

/// Who is advancing a task.
pub(crate) enum Driver<'a> {
    /// One of the program's calls, with no lock held.
    Program,
    /// The progress thread, which holds the lock and must not call the program or Open MPI.
    Thread(&'a mut Engine<LinkSet>),
}

/// One turn of the tasks.
pub(crate) struct Port<'a> {
    pub driver: Driver<'a>,
    /// How many of them have moved.
    pub events: usize,
    /// They are completed after the turn, and on a thread of the program's.
    pub ended: SmallVec<[Token; 4]>,
}

impl<'a> Port<'a> {
    #[inline(always)]
    pub(super) fn new(driver: Driver<'a>) -> Self {
        let (events, ended) = (0, SmallVec::new());
        Self {
            driver,
            events,
            ended,
        }
    }
}
