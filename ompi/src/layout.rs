//! Whether the Open MPI that loaded this library is laid out like the one it was compiled for.

use std::ffi::{CStr, c_char};

use crate::ffi;

const ADVICE: &str = "build and install rucx again with this Open MPI's mpicc on PATH";

/// # Safety
/// `text` is one of the shim's string literals.
unsafe fn literal(text: *const c_char) -> String {
    // SAFETY: a literal ends with a zero and lives for ever.
    unsafe { CStr::from_ptr(text) }
        .to_string_lossy()
        .into_owned()
}

/// Compares the release series and the sizes of the structs that the shim uses. It touches none
/// of those structs, so it is safe on any host. The error is a message for the user.
pub fn check_sizes() -> Result<(), String> {
    let (mut series, mut banner) = ([0; 2], [0; 256]);
    ffi::rucx_compiled_series(&mut series);
    ffi::rucx_host_banner(&mut banner);
    let banner = String::from_utf8_lossy(&banner);
    let host = banner.split([',', '\0']).next().unwrap_or_default();
    let [major, minor] = series;
    if !host.starts_with(&format!("Open MPI v{major}.{minor}.")) {
        return Err(format!(
            "built for Open MPI {major}.{minor}, but loaded by {host}: {ADVICE}"
        ));
    }
    let mut differences = Vec::new();
    let mut size = ffi::ClassSize {
        name: std::ptr::null(),
        compiled: 0,
        loaded: 0,
    };
    for index in 0.. {
        if !ffi::rucx_class_size(index, &mut size) {
            break;
        }
        if size.compiled != size.loaded {
            // SAFETY: the shim has just stored a literal there.
            let name = unsafe { literal(size.name) };
            differences.push(format!(
                "{name} has {} bytes, not {}",
                size.loaded, size.compiled
            ));
        }
    }
    if differences.is_empty() {
        return Ok(());
    }
    Err(format!(
        "this Open MPI's struct layout differs ({}): {ADVICE}",
        differences.join("; ")
    ))
}

/// Reads known values back from the host's structs. The error is a message for the user.
///
/// # Safety
/// The host must have set up its predefined objects, and not yet added a communicator to the PML.
pub unsafe fn check_fields() -> Result<(), String> {
    // SAFETY: the objects exist, as the caller promises, and the result is null or a literal.
    let misread = unsafe {
        ffi::rucx_misread_struct()
            .as_ref()
            .map(|name| literal(name))
    };
    match misread {
        Some(name) => Err(format!(
            "this Open MPI's struct layout differs (in {name}): {ADVICE}"
        )),
        None => Ok(()),
    }
}
