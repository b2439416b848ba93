//! Finds and loads `openmpi-SERIES/librucx.so`, which lies beside this library.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, mem};

use libloading::os::unix::Library;

use crate::host;

const LIBRARY: &str = "librucx.so";
const DIRECTORY_PREFIX: &str = "openmpi-";
const ADVICE: &str = "build and install rucx again with this Open MPI's mpicc on PATH";

/// The other side of these two is in `component/`. One prefix may hold builds of several releases,
/// so a change of either needs a new name for the routine.
pub type StructOf = unsafe extern "C" fn(framework: *const c_char, bytes: usize) -> *mut c_void;
type Fill = unsafe extern "C" fn(StructOf) -> *const c_char;

/// The error tells the user why rucx cannot serve this process.
pub fn load(struct_of: StructOf) -> Result<(), String> {
    let root = own_directory().ok_or("cannot find where it is installed")?;
    let release = host::release().ok_or("this process has not loaded Open MPI's libmpi")?;
    let numbers: Vec<_> = release
        .trim_start_matches("Open MPI v")
        .split('.')
        .take(2)
        .collect();
    let file = root.join(format!("{DIRECTORY_PREFIX}{}/{LIBRARY}", numbers.join(".")));
    if !file.exists() {
        let (root, built) = (root.display(), series_in(&root));
        return Err(format!(
            "{root} was built for Open MPI {built}, but loaded by {release}: {ADVICE}"
        ));
    }
    // SAFETY: it is rucx's own library. The preloaded one looks for its routines among the global names.
    let library = unsafe { Library::open(Some(&file), libc::RTLD_LAZY | libc::RTLD_GLOBAL) }
        .map_err(|cause| format!("{release} cannot load {cause}: {ADVICE}"))?;
    // SAFETY: that is the routine's signature.
    let fill = *unsafe { library.get::<Fill>(b"rucx_fill_components\0") }
        .map_err(|_| format!("{} is of another release: {ADVICE}", file.display()))?;
    mem::forget(library);
    // SAFETY: nothing else uses the structs yet, and a result that is not null is a lasting C string.
    unsafe {
        match fill(struct_of) {
            reason if reason.is_null() => Ok(()),
            reason => Err(CStr::from_ptr(reason).to_string_lossy().into_owned()),
        }
    }
}

fn own_directory() -> Option<PathBuf> {
    // SAFETY: the struct holds only pointers, and on success its file name is a C string.
    let name = unsafe {
        let mut found: libc::Dl_info = mem::zeroed();
        let is_found = libc::dladdr(own_directory as *const c_void, &mut found) != 0;
        is_found.then(|| CStr::from_ptr(found.dli_fname))?
    };
    let file = fs::canonicalize(OsStr::from_bytes(name.to_bytes())).ok()?;
    file.parent().map(Path::to_owned)
}

fn series_in(root: &Path) -> String {
    let entries = fs::read_dir(root).into_iter().flatten().flatten();
    let mut series: Vec<_> = entries
        .filter(|entry| entry.path().join(LIBRARY).exists())
        .filter_map(|entry| {
            Some(
                entry
                    .file_name()
                    .to_str()?
                    .strip_prefix(DIRECTORY_PREFIX)?
                    .to_owned(),
            )
        })
        .collect();
    series.sort();
    match series.is_empty() {
        true => "of no series".into(),
        false => series.join(" and "),
    }
}
