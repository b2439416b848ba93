//! This thread's stack, and what the loader knows of each frame.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rucx_record::Place;

const MAX_FRAMES: usize = 128;
/// How the file names of Open MPI's libraries and components begin, and those of rucx's.
const OPEN_MPI_FILES: [&str; 8] = [
    "libmpi.",
    "libmpi_",
    "liboshmem",
    "libopen-",
    "libmca_",
    "mca_",
    "librucx",
    "libompi",
];
/// Open MPI's functions that a routine jumps to, so that it leaves no frame of its own.
const STAND_INS: [(&str, &str); 3] = [
    ("ompi_mpi_finalize", "MPI_Finalize"),
    ("mca_pml_base_bsend_detach", "MPI_Buffer_detach"),
    ("oshmem_shmem_finalize", "shmem_finalize"),
];
/// Where the type lies in an ELF header of either class.
const ELF_TYPE_OFFSET: usize = 16;

pub struct Frame {
    pub place: Place,
    /// Where its file is loaded.
    pub file_start: usize,
    /// Empty unless it is exported.
    pub function: String,
    /// The routine of a standard that it serves, as a C program would call that.
    pub routine: Option<String>,
    /// Whether it has the name of such a routine, in C or Fortran. Outside Open MPI it is then a profiler's.
    pub is_standard: bool,
    pub is_open_mpi: bool,
    pub is_executable: bool,
    pub is_mpi4py: bool,
}

fn look_up(address: usize) -> Option<libc::Dl_info> {
    // SAFETY: null pointers are valid in the struct, and the address is only looked up.
    unsafe {
        let mut info = std::mem::zeroed();
        (libc::dladdr(std::ptr::without_provenance(address), &mut info) != 0).then_some(info)
    }
}

/// What a call of that name reaches.
pub fn symbol(name: &str) -> Option<*mut c_void> {
    let name = CString::new(name).ok()?;
    // SAFETY: the name is a C string.
    let found = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    (!found.is_null()).then_some(found)
}

/// Where the file is loaded that serves the calls of that name.
pub fn provider_of(name: &str) -> Option<usize> {
    Some(look_up(symbol(name)?.addr())?.dli_fbase.addr())
}

fn routine_of(function: &str) -> Option<&str> {
    if let Some((_, routine)) = STAND_INS.iter().find(|(name, _)| *name == function) {
        return Some(routine);
    }
    // rucx exports under that prefix the routines that take the place of Open MPI's.
    let name = (function.strip_prefix(['P', 'p']))
        .or_else(|| function.strip_prefix("rucx_"))
        .unwrap_or(function);
    let mut starts = ["MPI_", "MPIX_", "shmem_", "shmemx_"].iter();
    starts.any(|start| name.starts_with(start)).then_some(name)
}

impl Frame {
    fn at(address: usize) -> Option<Self> {
        let text = |text: *const c_char| match text.is_null() {
            true => String::new(),
            // SAFETY: the loader keeps its strings while the file is loaded, and its code is running.
            false => unsafe { CStr::from_ptr(text) }
                .to_string_lossy()
                .into_owned(),
        };
        let found = look_up(address)?;
        // SAFETY: it only reads a table.
        let executable = look_up(unsafe { libc::getauxval(libc::AT_ENTRY) } as usize);
        let is_executable = executable.is_some_and(|it| it.dli_fbase == found.dli_fbase);
        let (loaded_as, function) = (PathBuf::from(text(found.dli_fname)), text(found.dli_sname));
        // The loader has only the words with which the program was started.
        let (path, source) = match is_executable {
            true => (std::env::current_exe(), Path::new("/proc/self/exe")),
            false => (std::path::absolute(&loaded_as), &*loaded_as),
        };
        let name = loaded_as.file_name().unwrap_or_default().to_string_lossy();
        // SAFETY: a loaded file starts with its ELF header, which is aligned and readable.
        let kind = unsafe { *found.dli_fbase.byte_add(ELF_TYPE_OFFSET).cast::<u16>() };
        let file_start = found.dli_fbase.addr();
        let has_twin = |prefix| symbol(&format!("{prefix}{function}")).is_some();
        let starts = ["mpi_", "mpix_", "shmem_", "shmemx_"];
        Some(Self {
            place: Place::Code {
                file: path.as_ref().unwrap_or(&loaded_as).to_string_lossy().into(),
                address: (address - if kind == libc::ET_EXEC { 0 } else { file_start }) as u64,
                modified: source.metadata().ok().map(|file| file.mtime()),
            },
            file_start,
            routine: routine_of(&function).map(str::to_owned),
            is_standard: (starts.iter()).any(|start| function.to_lowercase().starts_with(start))
                && (has_twin('P') || has_twin('p')),
            is_open_mpi: name.contains(".so")
                && OPEN_MPI_FILES.iter().any(|start| name.starts_with(start)),
            is_executable,
            is_mpi4py: (loaded_as.parent()).is_some_and(|folder| folder.ends_with("mpi4py")),
            function,
        })
    }
}

/// The innermost first. Each address is looked up once, since that takes far longer than unwinding.
pub fn frames() -> Vec<Arc<Frame>> {
    static KNOWN: Mutex<BTreeMap<usize, Option<Arc<Frame>>>> = Mutex::new(BTreeMap::new());
    let mut returns = [std::ptr::null_mut(); MAX_FRAMES];
    // SAFETY: the array has that length.
    let count = unsafe { libc::backtrace(returns.as_mut_ptr(), MAX_FRAMES as _) };
    let frame = |address: usize| {
        let known = KNOWN.lock().get(&address).cloned();
        // The loader takes a lock of its own, under which a library's constructor may call MPI.
        known.unwrap_or_else(|| {
            let frame = Frame::at(address).map(Arc::new);
            KNOWN.lock().insert(address, frame.clone());
            frame
        })
    };
    let returns = returns.into_iter().take(count as usize);
    Vec::from_iter(returns.filter_map(|address| frame(address.addr().wrapping_sub(1))))
}
