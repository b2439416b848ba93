//! The shortest way from a symmetric address and a PE to mapped memory.

use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};

use rucx::raw::Window;

/// A range of symmetric addresses, and where one PE's copy of it is mapped.
#[derive(Clone, Copy)]
pub struct Mapping {
    pub start: usize,
    /// Empty if it is not mapped.
    pub window: Window,
}

/// A PE's heap and first range of static data.
pub type Mappings = [Mapping; 2];

// Written only inside `shmem_init` and `shmem_finalize`, which no other call may overlap.
static PES: AtomicUsize = AtomicUsize::new(0);
static TABLE: AtomicPtr<Mappings> = AtomicPtr::new(std::ptr::null_mut());

/// # Safety
/// `table` and the memory behind it must live until [`withdraw`].
pub unsafe fn publish(table: &[Mappings]) {
    TABLE.store(table.as_ptr().cast_mut(), Relaxed);
    PES.store(table.len(), Relaxed);
}

pub fn withdraw() {
    PES.store(0, Relaxed);
}

/// The window to try, and the offset in it. An address that is not symmetric or not mapped gives
/// an offset that the window refuses.
#[inline(always)]
pub fn find(address: *mut u8, pe: i32) -> Option<(Window, usize)> {
    let pe = pe as u32 as usize;
    if pe >= PES.load(Relaxed) {
        return None;
    }
    // SAFETY: the table has an element for each PE, and lives while their count is not zero.
    let [heap, data] = unsafe { &*TABLE.load(Relaxed).add(pe) };
    let offset = |mapping: &Mapping| address.addr().wrapping_sub(mapping.start);
    Some(match offset(heap) < heap.window.len() {
        true => (heap.window, offset(heap)),
        false => (data.window, offset(data)),
    })
}
