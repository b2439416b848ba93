//! The routines on teams that may return -1 or an error in a correct program.
//!
//! The host prints "Internal error" for such a result. Its own routines only pass their arguments on
//! to the SPML, so these go straight to rucx's once that has said where they are.

use std::ffi::{CStr, c_char, c_int, c_long, c_void};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::host::routine;

/// A handle, or the address of a handle or of a configuration.
type Pointer = *mut c_void;

macro_rules! redirected {
    ($($name:ident($($argument:ident: $type:ty),+);)+) => {
        #[allow(non_upper_case_globals)]
        mod targets {
            use super::*;
            $(pub static $name: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());)+
        }

        $(
            /// # Safety
            /// As the OpenSHMEM specification says.
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: $type),+) -> c_int {
                type Routine = unsafe extern "C" fn($($type),+) -> c_int;
                // The store is part of `shmem_init`, which comes before this call.
                let target = targets::$name.load(Ordering::Relaxed);
                // SAFETY: `rucx_preload_redirect` has the promise of that signature.
                let target = unsafe { std::mem::transmute::<Pointer, Option<Routine>>(target) };
                let routine = target.unwrap_or_else(|| routine!(concat!("p", stringify!($name)), Routine));
                // SAFETY: the caller's own call, passed on.
                unsafe { routine($($argument),+) }
            }
        )+

        /// Has later calls of the routine called `name` go to `target`, if it is one of those here.
        ///
        /// # Safety
        /// `name` must be a C string, and `target` a function with that routine's signature that stays
        /// loaded.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn rucx_preload_redirect(name: *const c_char, target: Pointer) {
            // SAFETY: the caller's promise.
            let name = unsafe { CStr::from_ptr(name) }.to_bytes();
            $(if name == stringify!($name).as_bytes() {
                targets::$name.store(target, Ordering::Relaxed);
            })+
        }
    };
}

redirected! {
    shmem_team_my_pe(team: Pointer);
    shmem_team_n_pes(team: Pointer);
    shmem_team_get_config(team: Pointer, mask: c_long, config: Pointer);
    shmem_team_translate_pe(from: Pointer, pe: c_int, to: Pointer);
    shmem_team_split_strided(
        parent: Pointer, start: c_int, stride: c_int, size: c_int,
        config: Pointer, mask: c_long, team: Pointer
    );
    shmem_team_split_2d(
        parent: Pointer, width: c_int,
        row_config: Pointer, row_mask: c_long, row: Pointer,
        column_config: Pointer, column_mask: c_long, column: Pointer
    );
    shmem_team_create_ctx(team: Pointer, options: c_long, context: Pointer);
    shmem_ctx_get_team(context: Pointer, team: Pointer);
}
