//! The entry points that make and free windows, their regions and their memory.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;

use rucx_ompi::Comm;
use rucx_ompi::coll::RequestBase;
use rucx_ompi::osc::{Win, WindowPart};
use rucx_ompi::request::Request;
use rucx_runtime::runtime_of_pml;

use crate::request::WindowRequest;
use crate::window::Window;
use crate::{creation, memory, statistics};

/// Only where rucx is the PML.
pub extern "C" fn is_wanted() -> bool {
    // SAFETY: the reference ends with this call.
    unsafe { runtime_of_pml() }.is_some() && RequestBase::fits()
}

pub extern "C" fn finalize() {
    statistics::print();
    memory::stop_sharing();
}

pub unsafe extern "C" fn create(win: Win, part: *mut WindowPart, comm: Comm) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe { creation::create(win, &mut *part, comm) }
}

pub unsafe extern "C" fn free(win: Win, is_finalizing: bool) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe { creation::free(win, is_finalizing) }
}

pub unsafe extern "C" fn shared_query(
    win: Win,
    rank: c_int,
    len: *mut usize,
    unit: *mut c_int,
    base: *mut c_void,
) -> c_int {
    // SAFETY: Open MPI's contract. The program's pointer may be a Fortran integer.
    unsafe {
        let window = Window::of(win);
        window.code_of(window.shared_part(rank).map(|part| {
            base.cast::<*mut u8>().write_unaligned(part.0);
            (*len, *unit) = (part.1, part.2 as c_int);
        }))
    }
}

pub unsafe extern "C" fn attach(win: Win, base: *mut u8, len: usize) -> c_int {
    // SAFETY: Open MPI's contract, and MPI's rules for attached memory.
    unsafe { Window::of(win).code_of(Window::of(win).attach(base, len)) }
}

pub unsafe extern "C" fn detach(win: Win, base: *const u8) -> c_int {
    // SAFETY: Open MPI's contract.
    let window = unsafe { Window::of(win) };
    window.code_of(window.detach(base))
}

pub unsafe extern "C" fn request_free(request: *mut Request) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe { WindowRequest::free(request.replace(Request::null())) }
}

/// A sanitizer knows the bounds only of the heap's blocks.
pub extern "C" fn alloc_mem(len: usize, alignment: usize) -> *mut u8 {
    // SAFETY: the reference ends with this call.
    let runtime = unsafe { runtime_of_pml() };
    let is_useful = runtime.is_some_and(|runtime| {
        memory::can_share(runtime.worker()) && !runtime.buffers().is_sanitized()
    });
    is_useful
        .then(|| memory::alloc_mem(len, alignment))
        .flatten()
        .map_or(std::ptr::null_mut(), NonNull::as_ptr)
}

pub unsafe extern "C" fn free_mem(block: *mut u8) {
    // SAFETY: Open MPI gives back only what `alloc_mem` has given.
    NonNull::new(block)
        .into_iter()
        .for_each(|block| unsafe { memory::free_mem(block) });
}
