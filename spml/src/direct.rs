//! The shortest way from a symmetric address and a PE to mapped memory.

use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};

use rucx::raw::Window;

/// A PE's heap and first range of static data; empty where they are not mapped.
pub type Windows = [Window; 2];

/// Written only inside `shmem_init` and `shmem_finalize`, which no other call may overlap.
struct Table {
    pes: AtomicUsize,
    windows: AtomicPtr<Windows>,
    heap_start: AtomicUsize,
    heap_len: AtomicUsize,
    data_start: AtomicUsize,
}

static TABLE: Table = Table {
    pes: AtomicUsize::new(0),
    windows: AtomicPtr::new(std::ptr::null_mut()),
    heap_start: AtomicUsize::new(0),
    heap_len: AtomicUsize::new(0),
    data_start: AtomicUsize::new(0),
};

/// # Safety
/// `windows` and the memory behind them must live until [`withdraw`].
pub unsafe fn publish(heap: std::ops::Range<usize>, data_start: usize, windows: &[Windows]) {
    TABLE.heap_start.store(heap.start, Relaxed);
    TABLE.heap_len.store(heap.len(), Relaxed);
    TABLE.data_start.store(data_start, Relaxed);
    TABLE.windows.store(windows.as_ptr().cast_mut(), Relaxed);
    TABLE.pes.store(windows.len(), Relaxed);
}

pub fn withdraw() {
    TABLE.pes.store(0, Relaxed);
}

/// The window to try, and the offset in it. An address that is not symmetric or not mapped gives
/// an offset that the window refuses.
#[inline(always)]
pub fn find(address: *mut u8, pe: i32) -> Option<(Window, usize)> {
    let pe = pe as u32 as usize;
    if pe >= TABLE.pes.load(Relaxed) {
        return None;
    }
    // SAFETY: the array has an element for each PE, and lives while `pes` is not zero.
    let [heap, data] = unsafe { &*TABLE.windows.load(Relaxed).add(pe) };
    let in_heap = address.addr().wrapping_sub(TABLE.heap_start.load(Relaxed));
    Some(match in_heap < TABLE.heap_len.load(Relaxed) {
        true => (*heap, in_heap),
        false => (
            *data,
            address.addr().wrapping_sub(TABLE.data_start.load(Relaxed)),
        ),
    })
}
