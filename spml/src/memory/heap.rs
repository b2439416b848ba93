//! The symmetric heap. Open MPI's allocator divides it.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rucx::raw::Error;
use rustix::io::Errno;
use rustix::mm::{self, MapFlags, ProtFlags};

use super::backing::Backing;
use super::pages::pointer;

/// The standard's name, which Open MPI 4.1 does not read.
const SIZE_VARIABLE: &str = "SHMEM_SYMMETRIC_SIZE";
/// Every series reads this one.
const DEPRECATED_VARIABLE: &str = "SMA_SYMMETRIC_SIZE";
/// Open MPI 4.1's name, which 5.0 does not read.
const OMPI_VARIABLE: &str = "SHMEM_SYMMETRIC_HEAP_SIZE";
/// What Open MPI adds to the user's size, for itself.
const OMPI_PART: usize = 2 << 20;
/// Far beyond any address space, and safe from overflow as Open MPI rounds it up.
const LARGEST: usize = 1 << 60;

/// The size that the first of the variables asks for, if any is set.
pub fn requested_size() -> Result<Option<usize>, String> {
    let is_set = |name| {
        let text = std::env::var_os(name)?.to_string_lossy().into_owned();
        (!text.trim().is_empty()).then_some((name, text))
    };
    let variables = [SIZE_VARIABLE, DEPRECATED_VARIABLE, OMPI_VARIABLE];
    let Some((name, text)) = variables.into_iter().find_map(is_set) else {
        return Ok(None);
    };
    match rucx_params::parse_bytes(text.trim()).filter(|&len| len <= LARGEST) {
        Some(len) => Ok(Some(len.max(1))),
        None => Err(format!(
            "{name}={text:?} is no size for the symmetric heap: give one such as 512M or 1.5G"
        )),
    }
}

/// How much of a heap of `len` bytes the program can allocate.
pub fn user_size(len: usize) -> usize {
    len.saturating_sub(OMPI_PART)
}

/// Maps private memory at a multiple of `alignment`. Mapping more and trimming that would take up to
/// three times the address space, so it tries the multiples below the kernel's own choice.
fn map_aligned(len: usize, alignment: usize, protection: ProtFlags) -> Result<usize, Errno> {
    const CANDIDATES: usize = 1024;
    let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
    // SAFETY: without MAP_FIXED an address is only a wish, and nothing is replaced.
    let map = |wish| unsafe { mm::mmap_anonymous(pointer(wish), len, protection, flags) };
    let mut wish = 0;
    for _ in 0..CANDIDATES {
        let start = map(wish)?;
        if start.addr().is_multiple_of(alignment) {
            return Ok(start.expose_provenance());
        }
        // SAFETY: nothing else knows of the mapping.
        unsafe { mm::munmap(start, len) }?;
        wish = match wish {
            0 => start.addr().next_multiple_of(alignment),
            // Also where the kernel's choices grow upwards.
            _ if wish <= alignment => start.addr().next_multiple_of(alignment) + 64 * alignment,
            _ => wish - alignment,
        };
    }
    Err(Errno::NOMEM)
}

/// PEs have their heaps at different addresses. Each is aligned beyond its length, so that
/// `shmem_align` gives all of them the same offset. Without a `backing` it is private memory.
pub fn create(len: usize, backing: Option<&Backing>) -> Result<Range<usize>, String> {
    let protection = match backing {
        Some(_) => ProtFlags::empty(),
        None => ProtFlags::READ | ProtFlags::WRITE,
    };
    let map = || {
        let alignment = len.checked_next_power_of_two().ok_or(Errno::NOMEM)?;
        let start = map_aligned(len, alignment, protection)?;
        // SAFETY: the range has just been mapped, and is unused.
        backing.map_or(Ok(()), |backing| unsafe { backing.place_heap(start) })?;
        Ok(start..start + len)
    };
    map().map_err(|cause: Errno| {
        format!(
            "cannot have a symmetric heap of {} bytes, so lower {SIZE_VARIABLE}: {}",
            user_size(len),
            Error::system("map it", cause)
        )
    })
}

/// # Safety
/// `heap` is a result of [`create`], and is not used again.
pub unsafe fn destroy(heap: Range<usize>) {
    Backing::get().inspect(|backing| backing.forget_heap());
    // SAFETY: as the caller promises.
    let _ = unsafe { mm::munmap(pointer(heap.start), heap.len()) };
}

static ALLOCATED_END: AtomicUsize = AtomicUsize::new(0);

/// No block has ever reached past this address.
pub fn allocated_end() -> usize {
    ALLOCATED_END.load(Relaxed)
}

/// Pages are taken only when touched, so an allocation that can never be backed would succeed, and
/// the kernel would later kill some process without a word.
pub fn note_allocation(start: usize, len: usize) -> Result<(), String> {
    const SURELY_AVAILABLE: usize = 64 << 20;
    ALLOCATED_END.fetch_max(start.saturating_add(len), Relaxed);
    if len <= SURELY_AVAILABLE {
        return Ok(());
    }
    let system = rustix::system::sysinfo();
    let available = (system.totalram + system.totalswap) as usize * system.mem_unit as usize;
    match len <= available {
        true => Ok(()),
        false => Err(format!(
            "cannot have {len} bytes of the symmetric heap: this host has {available} bytes of memory and swap"
        )),
    }
}
