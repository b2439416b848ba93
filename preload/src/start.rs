//! The heap's size, in a form that Open MPI 5.0 accepts.
//!
//! That series reads `SHMEM_SYMMETRIC_SIZE` before it loads any SPML. It refuses the fractions that the
//! standard allows, such as `1.5G`, and does not say which variable is wrong.

use std::ffi::{CStr, c_int, c_void};
use std::io::{self, Write};
use std::{env, mem};

use crate::host;

const VARIABLE: &str = "SHMEM_SYMMETRIC_SIZE";
const MIB: usize = 1 << 20;

/// # Safety
/// No other thread may use the environment. The host's start-up changes it too.
unsafe fn spell_size_for_host() {
    // Only the series that has teams reads the variable.
    let text = env::var_os(VARIABLE).filter(|_| host::find("pshmem_team_sync").is_some());
    let Some(text) = text else { return };
    let text = text.to_string_lossy();
    match rucx_params::parse_bytes(text.trim()) {
        // SAFETY: the caller's promise. The host rounds up further than this anyway.
        Some(len) => unsafe { env::set_var(VARIABLE, format!("{}M", len.div_ceil(MIB).max(1))) },
        // SAFETY: the caller's promise.
        None if text.trim().is_empty() => unsafe { env::remove_var(VARIABLE) },
        None => {
            let rank = env::var("PMIX_RANK").unwrap_or_else(|_| "0".to_owned());
            let line = format!(
                "rucx[{rank}]: {VARIABLE}={text:?} is no size for the symmetric heap: give one such as 512M or 1.5G\n"
            );
            // The host is about to end the job.
            let _ = io::stderr().write_all(line.as_bytes());
        }
    }
}

/// The routine that this library has displaced. A profiler that the program links has to see these
/// calls, so that need not be the host's.
fn displaced(name: &CStr) -> *mut c_void {
    // SAFETY: the name is a C string.
    let next = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) };
    match next.is_null() {
        true => host::address_of(&format!("p{}", name.to_string_lossy())),
        false => next,
    }
}

macro_rules! starting {
    ($($name:ident as $text:literal ($($argument:ident: $type:ty),*) $(-> $result:ty)?;)+) => {$(
        /// # Safety
        /// As the OpenSHMEM specification says.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? {
            type Routine = unsafe extern "C" fn($($type),*) $(-> $result)?;
            // SAFETY: the caller's own call, passed on to a routine of the same name.
            unsafe {
                spell_size_for_host();
                mem::transmute::<*mut c_void, Routine>(displaced($text))($($argument),*)
            }
        }
    )+};
}

starting! {
    shmem_init as c"shmem_init" ();
    shmem_init_thread as c"shmem_init_thread" (requested: c_int, provided: *mut c_int) -> c_int;
    start_pes as c"start_pes" (pes: c_int);
}
