//! The entry points of synchronisation.

use std::ffi::c_int;

use rucx::raw::window::LockMode;
use rucx_ompi::osc::{LOCK_EXCLUSIVE, MODE_NOCHECK, MODE_NOSUCCEED, Processes, Win};

use crate::epochs::Depth;
use crate::fault::Outcome;
use crate::window::Window;

/// # Safety
/// The window is this component's.
#[inline(always)]
unsafe fn on(win: Win, call: impl FnOnce(&Window) -> Outcome) -> c_int {
    // SAFETY: as the caller promises.
    let window = unsafe { Window::of(win) };
    window.code_of(call(window))
}

fn checks(assertions: c_int) -> bool {
    assertions & MODE_NOCHECK == 0
}

fn mode_of(mode: c_int) -> LockMode {
    match mode {
        LOCK_EXCLUSIVE => LockMode::Exclusive,
        _ => LockMode::Shared,
    }
}

/// Each takes its window last.
macro_rules! entry_points {
    ($($name:ident($($argument:ident: $type:ty),*) => $call:expr;)+) => {$(
        pub unsafe extern "C" fn $name($($argument: $type,)* win: Win) -> c_int {
            // SAFETY: Open MPI calls a module's slots only for that module's window.
            unsafe { on(win, $call) }
        }
    )+};
}

entry_points! {
    fence(assertions: c_int) => |window| window.fence(assertions & MODE_NOSUCCEED == 0);
    start(group: Processes, assertions: c_int) => |window| window.start(group, checks(assertions));
    complete() => Window::complete;
    post(group: Processes, assertions: c_int) => |window| window.post(group, checks(assertions));
    wait() => Window::wait;
    lock(mode: c_int, rank: c_int, assertions: c_int) => |window| window.lock(rank, mode_of(mode), checks(assertions));
    unlock(rank: c_int) => |window| window.unlock(rank);
    lock_all(assertions: c_int) => |window| window.lock_all(checks(assertions));
    unlock_all() => Window::unlock_all;
    sync() => Window::sync;
    flush(rank: c_int) => |window| window.flush(rank, Depth::Remote);
    flush_all() => |window| window.flush_all(Depth::Remote);
    flush_local(rank: c_int) => |window| window.flush(rank, Depth::Local);
    flush_local_all() => |window| window.flush_all(Depth::Local);
}

pub unsafe extern "C" fn test(win: Win, flag: *mut c_int) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        on(win, |window| {
            window.test().map(|has_ended| *flag = has_ended.into())
        })
    }
}
