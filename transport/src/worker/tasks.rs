//! Work of the layers above that goes on in every poll, and on the progress thread.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use super::core::Core;
use super::handle::Worker;
use super::task::{Driver, Port, Task, TaskRef};
use crate::datatype::Buffer;
use crate::link::Links;
use crate::proto::Engine;
use crate::types::completion::Status;
use crate::types::envelope::Message;

const DONE: Status = Status::Done(Message::NONE);

impl Worker {
    /// Has polls and the progress thread advance the task until it ends.
    ///
    /// # Safety
    /// It must stay in place till then, or till [`Worker::abandon_tasks`], and nobody else may advance it.
    pub(crate) unsafe fn add_task(&self, task: &(dyn Task + 'static)) {
        let mut core = self.lock();
        core.add_task(TaskRef(NonNull::from(task)));
        self.has_tasks.store(true, Relaxed);
        drop(core);
        self.wake_waiters();
    }

    /// For a program that finalizes with collectives unfinished. No other thread may be polling.
    pub fn abandon_tasks(&self) {
        let mut core = self.lock();
        (core.tasks, core.task_count) = (Vec::new(), 0);
    }

    /// The tasks are taken out meanwhile, since they may call the program with no lock held.
    #[inline(never)]
    pub(super) fn advance_tasks(&self) -> usize {
        let Some(mut core) = self.lock_if_idle() else {
            return 0;
        };
        self.has_tasks.store(core.task_count > 0, Relaxed);
        let mut tasks = std::mem::take(&mut core.tasks);
        drop(core);
        let (mut port, taken) = (Port::new(Driver::Program), tasks.len());
        // SAFETY: whoever has taken the tasks out alone has them.
        tasks.retain(|task| unsafe { task.0.as_ref().advance(&mut port) });
        let mut core = self.lock();
        core.task_count -= taken - tasks.len();
        self.has_tasks.store(core.task_count > 0, Relaxed);
        if !core.tasks.is_empty() {
            tasks.append(&mut core.tasks);
        }
        core.tasks = tasks;
        drop(core);
        let (events, ended) = (port.events + port.ended.len(), port.ended);
        // SAFETY: a task gives up each token once.
        (ended.into_iter()).for_each(|token| unsafe { token.complete(DONE) });
        if events > 0 {
            self.wake_waiters();
        }
        events
    }
}

/// The progress thread's turn. A send would give the messages of custom layouts one too.
pub(super) fn advance_in_background(core: &mut Core) -> usize {
    if core.tasks.is_empty() || Buffer::any_is_custom() {
        return 0;
    }
    fill_waiters(&mut core.engine);
    let (mut port, before) = (
        Port::new(Driver::Thread(&mut core.engine)),
        core.tasks.len(),
    );
    // SAFETY: the lock keeps the tasks from everybody else.
    (core.tasks).retain(|task| unsafe { task.0.as_ref().advance(&mut port) });
    let (events, ended) = (port.events + port.ended.len(), port.ended);
    core.task_count -= before - core.tasks.len();
    (ended.into_iter()).for_each(|token| core.engine.complete(token, DONE));
    events
}

/// Completes the queued tokens that are waiters', and keeps the others in their order.
pub(crate) fn fill_waiters(engine: &mut Engine<impl Links>) {
    for _ in 0..engine.completion_count() {
        let (token, status) = engine.next_completion().expect("they have been counted");
        match token.is_waiter() {
            // SAFETY: the engine gives up each token once.
            true => unsafe { token.complete(status) },
            false => engine.complete(token, status),
        }
    }
}
