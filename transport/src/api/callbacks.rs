//! Running the program's callbacks one after another, never one inside another. A callback that
//! starts the next request would otherwise recurse for as long as requests end at once.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

thread_local! {
    static IS_RUNNING: Cell<bool> = const { Cell::new(false) };
    static WAITING: RefCell<VecDeque<Box<dyn FnOnce()>>> = const { RefCell::new(VecDeque::new()) };
}

/// After a panic, the callbacks that wait run with the thread's next one.
struct Running;

impl Drop for Running {
    fn drop(&mut self) {
        IS_RUNNING.set(false);
    }
}

/// Whether this thread is inside one.
pub(super) fn is_running() -> bool {
    IS_RUNNING.get()
}

pub(super) fn run(callback: impl FnOnce() + 'static) {
    // A thread that is ending may have lost its queue.
    if WAITING.try_with(|_| ()).is_err() {
        return callback();
    }
    if IS_RUNNING.replace(true) {
        return WAITING.with_borrow_mut(|waiting| waiting.push_back(Box::new(callback)));
    }
    let _running = Running;
    callback();
    while let Some(next) = WAITING.with_borrow_mut(VecDeque::pop_front) {
        next();
    }
}
