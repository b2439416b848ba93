//! Open MPI's libraries, loaded at run time.

use std::ffi::c_void;
use std::path::Path;

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};

/// Loads the library for good, with its names global as a linked library's are. Debian keeps it
/// outside Open MPI's own directory, where the loader finds it by name.
pub fn load(directory: &Path, name: &str) -> Result<(), String> {
    let file = Some(directory.join(name)).filter(|file| file.exists());
    let file = file.unwrap_or_else(|| name.into());
    // SAFETY: Open MPI's initialisers run as they would in a program that links it.
    let library = unsafe { Library::open(Some(file), RTLD_LAZY | RTLD_GLOBAL) };
    library
        .map(std::mem::forget)
        .map_err(|cause| cause.to_string())
}

/// Searches the whole process, so that a preloaded wrapper comes first.
pub fn address(name: &str) -> Result<*mut c_void, String> {
    // SAFETY: every symbol has an address.
    let symbol = unsafe { Library::this().get::<*mut c_void>(name.as_bytes()) };
    Ok(*symbol.map_err(|_| format!("Open MPI has no {name}"))?)
}

/// Calls the C function of this name, whose arguments and result must have the given types.
macro_rules! call {
    ($name:literal ($($argument:expr => $type:ty),*) -> $result:ty) => {
        std::mem::transmute::<*mut std::ffi::c_void, unsafe extern "C" fn($($type),*) -> $result>(
            $crate::library::address($name)?,
        )($($argument),*)
    };
}
pub(crate) use call;
