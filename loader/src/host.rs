//! Questions that every release of Open MPI answers through the same routines.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io::{self, IsTerminal};
use std::time::Duration;
use std::{ptr, thread};

use libloading::os::unix::Library;

/// A program may have opened it privately.
const LIBMPI: &str = "libmpi.so.40";

/// Open MPI 4.1's `mpirun` can hang if it must end a rank that is just connecting to it.
const START_UP_GRACE: Duration = Duration::from_millis(400);
const KILL_WAIT: Duration = Duration::from_secs(5);

/// # Safety
/// `T` must be a pointer to a function with that routine's signature.
unsafe fn routine<T: Copy>(name: &CStr) -> Option<T> {
    // SAFETY: as the caller promises. The library outlives the handle, since it has loaded this one.
    let find = |library: Library| unsafe { Some(*library.get(name.to_bytes_with_nul()).ok()?) };
    find(Library::this()).or_else(|| {
        // SAFETY: a library that is loaded already runs no code.
        find(unsafe { Library::open(Some(LIBMPI), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.ok()?)
    })
}

/// As in `Open MPI v4.1.4`.
pub fn release() -> Option<String> {
    type GetVersion = unsafe extern "C" fn(*mut u8, *mut c_int) -> c_int;
    // The largest MPI_MAX_LIBRARY_VERSION_STRING, which is the standard ABI's.
    let mut banner = [0; 8192];
    // SAFETY: that is the standard's signature, and MPI gives its version at any time.
    unsafe { routine::<GetVersion>(c"PMPI_Get_library_version")?(banner.as_mut_ptr(), &mut 0) };
    let banner = CStr::from_bytes_until_nul(&banner).ok()?.to_string_lossy();
    banner.split(',').next().map(String::from)
}

/// The components that the job has chosen for a framework, once that is open.
pub fn selection(framework: &CStr) -> Option<String> {
    type Find = unsafe extern "C" fn(*const c_char, *mut c_int) -> c_int;
    type Get =
        unsafe extern "C" fn(c_int, *mut *const *const c_char, *mut c_void, *mut c_void) -> c_int;
    let (mut index, mut value, unwanted) = (0, ptr::null(), ptr::null_mut());
    // SAFETY: those are the signatures, and the variable that has a framework's name is a string.
    unsafe {
        let find = routine::<Find>(c"mca_base_var_find_by_name")?;
        let get = routine::<Get>(c"mca_base_var_get_value")?;
        if find(framework.as_ptr(), &mut index) != 0
            || get(index, &mut value, unwanted, unwanted) != 0
        {
            return None;
        }
        let text = *value.as_ref().filter(|text| !text.is_null())?;
        Some(CStr::from_ptr(text).to_string_lossy().into_owned())
    }
}

/// Returns if this process cannot ask its launcher to.
///
/// Left to fail by itself for want of a component, a job hangs one time in ten on Open MPI 5.0.
/// `ompi/shim/quirks/abort.c` says why a rank with a terminal waits to be killed.
pub fn end_job() {
    type Abort = unsafe extern "C" fn(c_int, *const c_char, *mut c_void, usize) -> c_int;
    thread::sleep(START_UP_GRACE);
    // SAFETY: that is PMIx's signature, and it returns an error where it has not been started.
    unsafe {
        let abort = routine::<Abort>(c"PMIx_Abort");
        if abort.is_some_and(|abort| abort(1, ptr::null(), ptr::null_mut(), 0) == 0) {
            if io::stdout().is_terminal() {
                thread::sleep(KILL_WAIT);
            }
            libc::_exit(1);
        }
    }
}
