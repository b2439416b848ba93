//! Which call of the program this thread is in. Open MPI tells a component nothing of that, so it
//! is read from the stack, and calls that do not stall pay nothing for it.

use std::ffi::{CStr, c_char, c_void};

const MAX_FRAMES: usize = 64;
/// How the file names of Open MPI's libraries and components begin, and those of rucx's.
const OPEN_MPI_FILES: [&str; 6] = [
    "libmpi",
    "liboshmem",
    "libopen-",
    "libmca_",
    "mca_",
    "librucx",
];
/// Open MPI's functions that a routine jumps to, so that it leaves no frame of its own.
const STAND_INS: [(&str, &str); 3] = [
    ("ompi_mpi_finalize", "MPI_Finalize"),
    ("mca_pml_base_bsend_detach", "MPI_Buffer_detach"),
    ("oshmem_shmem_finalize", "shmem_finalize"),
];
/// Open MPI's functions that wait for other processes in a progress loop of their own.
const OPEN_MPI_WAITS: [&str; 4] = [
    "ompi_mpi_finalize",
    "ompi_comm_nextcid",
    "ompi_comm_activate",
    "mca_pml_base_bsend_detach",
];
/// Where the type lies in an ELF header of either class.
const ELF_TYPE_OFFSET: usize = 16;

struct Frame {
    /// Within the instruction that made the call.
    address: usize,
    file: String,
    file_start: *const c_void,
    /// Empty unless the function is exported.
    function: String,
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
        // SAFETY: null pointers are valid in the struct, and the address is only looked up.
        let found = unsafe {
            let mut info = std::mem::zeroed();
            (libc::dladdr(std::ptr::without_provenance(address), &mut info) != 0).then_some(info)
        }?;
        Some(Self {
            address,
            file: text(found.dli_fname),
            file_start: found.dli_fbase,
            function: text(found.dli_sname),
        })
    }

    fn is_open_mpi(&self) -> bool {
        let name = self.file.rsplit('/').next().unwrap_or_default();
        name.contains(".so") && OPEN_MPI_FILES.iter().any(|start| name.starts_with(start))
    }

    /// The function's name as a program would call it, if it is one of a standard's.
    fn routine(&self) -> Option<&str> {
        if let Some((_, routine)) = STAND_INS.iter().find(|(name, _)| *name == self.function) {
            return Some(routine);
        }
        // rucx exports under that prefix the routines that take the place of Open MPI's.
        let name = (self.function.strip_prefix(['P', 'p']))
            .or_else(|| self.function.strip_prefix("rucx_"))
            .unwrap_or(&self.function);
        let mut starts = ["MPI_", "MPIX_", "shmem_", "shmemx_"].iter();
        starts.any(|start| name.starts_with(start)).then_some(name)
    }

    /// The file, and the address in it as `addr2line` wants that.
    fn place(&self) -> String {
        // SAFETY: a loaded file starts with its ELF header, which is aligned and readable.
        let kind = unsafe { *self.file_start.byte_add(ELF_TYPE_OFFSET).cast::<u16>() };
        let address = match kind {
            libc::ET_EXEC => self.address,
            _ => self.address - self.file_start.addr(),
        };
        format!("{}+{address:#x}", self.file)
    }
}

/// The innermost first.
fn frames() -> impl Iterator<Item = Frame> {
    let mut returns = [std::ptr::null_mut(); MAX_FRAMES];
    // SAFETY: the array has that length.
    let count = unsafe { libc::backtrace(returns.as_mut_ptr(), MAX_FRAMES as _) };
    let returns = returns.into_iter().take(count as usize);
    returns.map_while(|address| Frame::at(address.addr().wrapping_sub(1)))
}

/// As much as the stack tells of a call into Open MPI.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct CallSite {
    routine: Option<String>,
    caller: Option<String>,
    /// Whether it waits in a loop of Open MPI's, with none of rucx's around or within that.
    pub is_open_mpi_wait: bool,
}

impl CallSite {
    pub fn of_this_thread() -> Self {
        let mut frames = frames().peekable();
        let Some(own) = frames.peek().map(|frame| frame.file_start) else {
            return Self::default();
        };
        let (mut site, mut has_left, mut is_nested) = (Self::default(), false, false);
        for frame in frames {
            if frame.file_start == own || frame.is_open_mpi() {
                is_nested |= has_left && frame.file_start == own;
                has_left |= frame.file_start != own;
                site.is_open_mpi_wait |= OPEN_MPI_WAITS.contains(&&*frame.function);
                site.routine = frame.routine().map(str::to_owned).or(site.routine);
            } else {
                site.caller = Some(frame.place());
                break;
            }
        }
        site.is_open_mpi_wait &= !is_nested;
        site
    }

    /// `likely` names a routine that has jumped straight into rucx, and so left no frame.
    pub fn describe(&self, likely: &str) -> String {
        let routine = self.routine.as_deref().unwrap_or(likely);
        match &self.caller {
            Some(caller) => format!("{routine} at {caller}"),
            None => routine.to_owned(),
        }
    }
}
