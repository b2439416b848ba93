//! Open MPI's libraries, loaded at run time.

use std::ffi::{CStr, CString, c_void};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

/// Loads the library for good, with its names global as a linked library's are. Debian keeps it
/// outside Open MPI's own directory, where the loader finds it by name.
pub fn load(directory: &Path, name: &str) -> Result<(), String> {
    let file = Some(directory.join(name)).filter(|file| file.exists());
    let file = file.unwrap_or_else(|| name.into()).into_os_string();
    let file = CString::new(file.into_vec()).map_err(|error| error.to_string())?;
    // SAFETY: the name is a C string. After a failure `dlerror` gives this thread another.
    unsafe {
        match libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL).is_null() {
            true => Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into()),
            false => Ok(()),
        }
    }
}

/// Searches the whole process, so that a preloaded wrapper comes first.
pub fn address(name: &CStr) -> Result<*mut c_void, String> {
    // SAFETY: the name is a C string.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    match address.is_null() {
        true => Err(format!("Open MPI has no {}", name.to_string_lossy())),
        false => Ok(address),
    }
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
