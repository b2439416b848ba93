//! Allocation for slots. A thread that starts a request for each one that ends keeps using the same block.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

/// It holds the slot of a vector, a box or a few words.
#[repr(align(16))]
struct Block(#[expect(dead_code, reason = "it is only room")] MaybeUninit<[u8; 144]>);

thread_local! {
    static SPARE: Cell<Option<Box<Block>>> = const { Cell::new(None) };
}

const fn fits<T>() -> bool {
    size_of::<T>() <= size_of::<Block>() && align_of::<T>() <= align_of::<Block>()
}

#[inline(always)]
pub(super) fn allocate<T>(value: T) -> NonNull<T> {
    if !fits::<T>() {
        return Box::leak(Box::new(value)).into();
    }
    // A thread that is ending may have lost its spare.
    let block = (SPARE.try_with(Cell::take).ok().flatten())
        .unwrap_or_else(|| Box::new(Block(MaybeUninit::uninit())));
    let place = NonNull::from(Box::leak(block)).cast();
    // SAFETY: it fits.
    unsafe { place.write(value) };
    place
}

/// # Safety
/// `place` is from [`allocate`], and is not used again.
#[inline(always)]
pub(super) unsafe fn free<T>(place: NonNull<T>) {
    // SAFETY: as the caller promises, and `fits` tells what was allocated.
    unsafe {
        if !fits::<T>() {
            return drop(Box::from_raw(place.as_ptr()));
        }
        place.drop_in_place();
        let block = Box::from_raw(place.cast::<Block>().as_ptr());
        let _ = SPARE.try_with(|spare| spare.set(Some(block)));
    }
}
