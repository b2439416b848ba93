//! Finding the program's static data, and moving it into shared memory, at the same address.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::Arc;

use rucx::raw::SharedMemory;
use rucx_host::shmem::Segment;
use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};

use super::fork;
use super::pause::Pause;

/// How much is read-only at a time. A system call that writes to it meanwhile would fail.
const STEP: usize = 256 << 10;

/// The executable's program headers, and where it is loaded.
fn executable() -> (&'static [libc::Elf64_Phdr], usize) {
    unsafe extern "C" fn take_first(
        object: *mut libc::dl_phdr_info,
        _: usize,
        found: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes an object with its headers, which the executable keeps for
        // ever, and the result's place from below.
        unsafe {
            let headers =
                std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
            found
                .cast::<(&[libc::Elf64_Phdr], usize)>()
                .write((headers, (*object).dlpi_addr as usize));
        }
        1
    }
    let mut found = (&[][..], 0);
    // SAFETY: the callback writes a value of that type. The first object is the executable.
    unsafe { libc::dl_iterate_phdr(Some(take_first), (&raw mut found).cast()) };
    found
}

/// What the headers that are `wanted` describe, each from the start of its first page.
fn ranges(wanted: impl Fn(&libc::Elf64_Phdr) -> bool) -> impl Iterator<Item = Range<usize>> {
    let ((headers, base), page) = (executable(), rustix::param::page_size());
    headers
        .iter()
        .filter(move |header| wanted(header))
        .map(move |header| {
            let start = base + header.p_vaddr as usize;
            start / page * page..start + header.p_memsz as usize
        })
}

/// The executable's writable data. Each range starts on a page.
pub fn find() -> Vec<Segment> {
    let page = rustix::param::page_size();
    let mut found: Vec<Range<usize>> = Vec::new();
    for mut range in
        ranges(|header| header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_W != 0)
    {
        // The loader has made the whole pages of this part read-only.
        if let Some(fixed) = ranges(|header| header.p_type == libc::PT_GNU_RELRO)
            .find(|fixed| fixed.contains(&range.start))
        {
            range.start = fixed.end / page * page;
        }
        match found.last_mut() {
            _ if range.is_empty() => {}
            Some(last) if last.end.next_multiple_of(page) >= range.start => last.end = range.end,
            _ => found.push(range),
        }
    }
    let segment = |range: Range<usize>| Segment {
        start: std::ptr::with_exposed_provenance_mut(range.start),
        len: range.len(),
    };
    found.into_iter().map(segment).collect()
}

/// Puts `len` bytes at `offset` of the shared memory in the place of those at `start`.
///
/// # Safety
/// Those are whole pages of static data, and writers to them are paused.
unsafe fn replace(
    start: *mut u8,
    len: usize,
    memory: &SharedMemory,
    offset: usize,
) -> std::io::Result<()> {
    let page = rustix::param::page_size();
    // SAFETY: nothing writes the pages once they are read-only, and the new mapping holds the same
    // bytes. No other process has the shared memory yet.
    unsafe {
        mm::mprotect(start.cast(), len, MprotectFlags::READ)?;
        for at in (0..len).step_by(page) {
            let words =
                std::slice::from_raw_parts(start.add(at).cast::<u64>(), page / size_of::<u64>());
            // A page of zeros stays a hole, and takes no memory.
            if words.iter().fold(0, |all, word| all | word) != 0 {
                std::ptr::copy_nonoverlapping(
                    start.add(at),
                    memory.as_ptr().add(offset + at),
                    page,
                );
            }
        }
        let (protection, flags) = (
            ProtFlags::READ | ProtFlags::WRITE,
            MapFlags::SHARED | MapFlags::FIXED,
        );
        if let Err(cause) = mm::mmap(
            start.cast(),
            len,
            protection,
            flags,
            memory.file().0,
            offset as u64,
        ) {
            mm::mprotect(
                start.cast(),
                len,
                MprotectFlags::READ | MprotectFlags::WRITE,
            )?;
            return Err(cause.into());
        }
    }
    Ok(())
}

/// After an error the data is as usable as before, but no peer can map it.
///
/// # Safety
/// `segment` is a result of [`find`].
pub unsafe fn share(segment: Segment) -> Result<Arc<SharedMemory>, String> {
    let len = segment.len.next_multiple_of(rustix::param::page_size());
    let range = segment.start.addr()..segment.start.addr() + len;
    let mut code =
        ranges(|header| header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_X != 0);
    if code.any(|code| code.start < range.end && range.start < code.end) {
        return Err("it shares its pages with code".to_owned());
    }
    let memory =
        Arc::new(SharedMemory::create("rucx-static", len, 1).map_err(|cause| cause.to_string())?);
    // The lock keeps a fork from seeing pages that are shared and not yet listed.
    let mut shared = fork::lock();
    let pause = Pause::begin(range)?;
    let mut moved = 0;
    let result = (0..len).step_by(STEP).try_for_each(|offset| {
        let step = STEP.min(len - offset);
        // SAFETY: the pages lie within the range that was checked and paused.
        unsafe { replace(segment.start.add(offset), step, &memory, offset) }.map(|()| moved += step)
    });
    drop(pause);
    shared.protect_static(segment.start, moved, memory.clone());
    result
        .map(|()| memory)
        .map_err(|cause| format!("cannot map it: {cause}"))
}
