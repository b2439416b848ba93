//! Routines of liboshmem's profiling interface, looked up on first use.

use std::ffi::{CStr, CString, c_int, c_void};
use std::io::{self, Write};
use std::process;

/// The routine with this name, as the given `unsafe extern "C" fn` type, which must be its own.
macro_rules! routine {
    ($name:expr, $signature:ty) => {{
        static FOUND: std::sync::OnceLock<$signature> = std::sync::OnceLock::new();
        *FOUND.get_or_init(|| {
            let address = $crate::host::address_of($name);
            // SAFETY: the address is a function's, and calling the result is itself unsafe.
            unsafe { std::mem::transmute::<*mut std::ffi::c_void, $signature>(address) }
        })
    }};
}
pub(crate) use routine;

pub fn find(name: &str) -> Option<*mut c_void> {
    let lookup = |library| {
        let symbol = CString::new(name).ok()?;
        // SAFETY: `library` is `RTLD_DEFAULT` or an open handle, and `symbol` is a C string.
        let address = unsafe { libc::dlsym(library, symbol.as_ptr()) };
        (!address.is_null()).then_some(address)
    };
    lookup(libc::RTLD_DEFAULT).or_else(|| lookup(privately_loaded()?))
}

/// Never null: ends the process if liboshmem is not loaded.
#[cold]
pub fn address_of(name: &str) -> *mut c_void {
    find(name).unwrap_or_else(|| {
        let _ = writeln!(
            io::stderr(),
            "rucx: librucx_preload.so needs Open MPI's {name}, which this process lacks; \
                 take the library out of LD_PRELOAD for this program"
        );
        process::abort()
    })
}

/// A handle to liboshmem where its names are not global, as under a Python extension. The handle
/// is never closed, since addresses from it are kept.
fn privately_loaded() -> Option<*mut c_void> {
    let mut path: Option<CString> = None;
    // SAFETY: `note_liboshmem` takes its last argument for the type of `path`, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(note_liboshmem), (&raw mut path).cast()) };
    let path = path?;
    // SAFETY: `path` is a C string, and `RTLD_NOLOAD` runs no constructor.
    let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    (!handle.is_null()).then_some(handle)
}

/// # Safety
/// `object` must come from `dl_iterate_phdr`, and `found` must point to an `Option<CString>`.
unsafe extern "C" fn note_liboshmem(
    object: *mut libc::dl_phdr_info,
    _size: usize,
    found: *mut c_void,
) -> c_int {
    // SAFETY: the loader gives every object a name, empty for the program.
    let path = unsafe { CStr::from_ptr((*object).dlpi_name) };
    let file = path.to_bytes().rsplit(|&byte| byte == b'/').next();
    let matches = file.is_some_and(|file| file.starts_with(b"liboshmem.so"));
    if matches {
        // SAFETY: the caller's promise.
        unsafe { *found.cast::<Option<CString>>() = Some(path.to_owned()) };
    }
    matches.into()
}
