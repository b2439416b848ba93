//! The routines that liboshmem lacks, for a program to link with. The component has them under their
//! profiling names, but is loaded only once the program runs.

use std::ffi::{CStr, c_int, c_void};
use std::io::{self, Write};
use std::sync::OnceLock;
use std::{mem, process};

fn address_of(name: &CStr) -> *mut c_void {
    // SAFETY: the name is a C string.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    if address.is_null() {
        let _ = writeln!(
            io::stderr(),
            "rucx: {} needs shmem_init, in a job with `--mca spml rucx`",
            &name.to_string_lossy()[1..]
        );
        process::abort();
    }
    address
}

macro_rules! forwarded {
    ($($name:ident($($argument:ident: $type:ty),+) -> $result:ty = $target:literal;)+) => {$(
        /// # Safety
        /// As the OpenSHMEM specification says.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),+) -> $result {
            type Routine = unsafe extern "C" fn($($type),+) -> $result;
            static TARGET: OnceLock<Routine> = OnceLock::new();
            // SAFETY: the caller's own call, passed on to a routine with the same signature.
            unsafe {
                let find = || mem::transmute::<*mut c_void, Routine>(address_of($target));
                TARGET.get_or_init(find)($($argument),+)
            }
        }
    )+};
}

forwarded! {
    shmem_signal_wait_until(signal: *mut u64, comparison: c_int, value: u64) -> u64
        = c"pshmem_signal_wait_until";
    shmem_team_ptr(team: *mut c_void, address: *const c_void, pe: c_int) -> *mut c_void
        = c"pshmem_team_ptr";
}
