//! Moving the program's static data into shared memory, at the same address.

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

/// Whether `range` lies in a part of the executable that is data and not also code. The host takes
/// any anonymous mapping below the executable's end for static data.
fn is_data_of_executable(range: &Range<usize>) -> bool {
    unsafe extern "C" fn check_first(
        object: *mut libc::dl_phdr_info,
        _: usize,
        range: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes an object with its headers, and the range from below.
        let (object, range) = unsafe { (&*object, &*range.cast::<Range<usize>>()) };
        // SAFETY: likewise.
        let headers =
            unsafe { std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
        let page = rustix::param::page_size();
        let mut covered = range.start;
        for header in headers
            .iter()
            .filter(|header| header.p_type == libc::PT_LOAD)
        {
            let start = (object.dlpi_addr + header.p_vaddr) as usize;
            let pages =
                start / page * page..(start + header.p_memsz as usize).next_multiple_of(page);
            if header.p_flags == libc::PF_R | libc::PF_W && pages.contains(&covered) {
                covered = pages.end;
            }
        }
        if covered >= range.end { 1 } else { -1 }
    }
    // SAFETY: the callback only reads the range. The first object is the executable.
    unsafe {
        libc::dl_iterate_phdr(
            Some(check_first),
            std::ptr::from_ref(range).cast_mut().cast(),
        ) == 1
    }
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
/// `segment` is what the host has found as static data.
pub unsafe fn share(segment: Segment) -> Result<Arc<SharedMemory>, String> {
    let len = segment.len.next_multiple_of(rustix::param::page_size());
    let range = segment.start.addr()..segment.start.addr() + len;
    if !is_data_of_executable(&range) {
        return Err(format!(
            "the range at {:p} is not plain data of the executable",
            segment.start
        ));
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
