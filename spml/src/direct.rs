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

/// Mappings by PE. Each context has its own, so a team's numbering costs its accesses nothing.
pub struct Table {
    pes: AtomicUsize,
    entries: AtomicPtr<Mappings>,
}

impl Table {
    pub const fn empty() -> Self {
        Self {
            pes: AtomicUsize::new(0),
            entries: AtomicPtr::new(std::ptr::null_mut()),
        }
    }

    /// # Safety
    /// `entries` and the memory behind them must live until [`Table::withdraw`]. No other call may
    /// overlap either.
    pub unsafe fn publish(&self, entries: &[Mappings]) {
        self.entries.store(entries.as_ptr().cast_mut(), Relaxed);
        self.pes.store(entries.len(), Relaxed);
    }

    pub fn withdraw(&self) {
        self.pes.store(0, Relaxed);
    }

    /// The window to try, and the offset in it. An address that is not symmetric or not mapped gives
    /// an offset that the window refuses.
    #[inline(always)]
    pub fn find(&self, address: *mut u8, pe: i32) -> Option<(Window, usize)> {
        let pe = pe as u32 as usize;
        if pe >= self.pes.load(Relaxed) {
            return None;
        }
        // SAFETY: the table has an element for each PE, and lives while their count is not zero.
        let [heap, data] = unsafe { &*self.entries.load(Relaxed).add(pe) };
        let offset = |mapping: &Mapping| address.addr().wrapping_sub(mapping.start);
        Some(match offset(heap) < heap.window.len() {
            true => (heap.window, offset(heap)),
            false => (data.window, offset(data)),
        })
    }
}
