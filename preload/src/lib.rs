//! `librucx_preload.so`: what has to be in a process before Open MPI loads any component.
//!
//! The library is preloaded into every process of a rank, shells included. So it does not link
//! liboshmem, and does nothing at start-up.

mod routines;

use std::ffi::c_char;

/// AddressSanitizer refuses to start behind a preloaded library, for fear that it replaces routines
/// of the C library. This one replaces none. A program's own definition takes precedence.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
