//! Sends calls between loaded libraries elsewhere, for faults and costs of Open MPI that lie outside
//! every component's slots. Only the dynamic loader's tables change, and no code.
//!
//! The unsafe functions share one safety condition: the replacement has the signature of the routine that it
//! stands for, and may be called until the process ends. They do nothing if the name is absent.

use std::ffi::{CStr, c_char, c_void};

use crate::sys::{
    rucx_definition, rucx_each_import, rucx_rebind, rucx_redirect, rucx_supply, rucx_take_calls,
};

/// The program and all its libraries, but not this one.
pub const EVERY_FILE: &CStr = c"";
pub const LIBOPAL: &CStr = c"libopen-pal.so";
pub const LIBPMIX: &CStr = c"libpmix.so";
pub const LIBOSHMEM: &CStr = c"liboshmem.so";

/// The address of a function.
pub type Routine = *const c_void;

/// The routine that a call of `name` ends in, or null. Unlike a call by that name, even from this
/// library, a call of it passes through no slot that [`rebind`] changes.
pub fn definition(name: &CStr) -> Routine {
    // SAFETY: the call only looks the name up.
    unsafe { rucx_definition(name.as_ptr()) }
}

/// Gives `found` the name and the routine of each import that starts with `prefix` and leads to `library`.
pub fn for_each_import(
    library: &CStr,
    prefix: &CStr,
    found: unsafe extern "C" fn(*const c_char, Routine),
) {
    // SAFETY: the call only looks names up, and passes `found` a string.
    unsafe { rucx_each_import(library.as_ptr(), prefix.as_ptr(), found) }
}

/// Has the calls that would reach such a `routine` go to the replacement. Its address stays what it was.
///
/// # Safety
/// See the module.
pub unsafe fn take_calls(name: &CStr, routine: Routine, replacement: Routine) {
    // SAFETY: as the caller promises.
    unsafe { rucx_take_calls(name.as_ptr(), routine, replacement) }
}

/// Has the library's own calls of `name` go to the replacement. `library` is the start of a file's name.
///
/// # Safety
/// See the module.
pub unsafe fn rebind(library: &CStr, name: &CStr, replacement: Routine) {
    // SAFETY: as the caller promises.
    unsafe { rucx_rebind(library.as_ptr(), name.as_ptr(), replacement) }
}

/// Has all that would reach the library's routine go to the replacement, under any of its names, from
/// any file and through `dlsym`. Calls that a profiler takes stay its own. Returns the routine, or null.
///
/// # Safety
/// See the module.
pub unsafe fn redirect(library: &CStr, name: &CStr, replacement: Routine) -> Routine {
    // SAFETY: as the caller promises.
    unsafe { rucx_redirect(library.as_ptr(), name.as_ptr(), replacement) }
}

/// Defines `name` for the weak references that the loader has left null.
///
/// # Safety
/// See the module.
pub unsafe fn supply(name: &CStr, routine: Routine) {
    // SAFETY: as the caller promises.
    unsafe { rucx_supply(name.as_ptr(), routine) }
}
