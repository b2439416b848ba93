//! A call's buffers as the engine's arrays.

use rucx::raw::{Array, BlockMut, Buffer};
use rucx_ompi::DatatypeHold;
use rucx_ompi::coll::Side;
use rucx_ompi::pml::Call;

use crate::runtime::runtime;

/// What a call does with a buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Read,
    Write,
    Update,
}

/// A packed copy of a buffer that only Open MPI's convertor can go through, which it does from start to end.
struct StandIn {
    call: Call<'static>,
    bytes: *mut [u8],
    usage: Use,
    _datatype: Option<DatatypeHold>,
}

impl Drop for StandIn {
    fn drop(&mut self) {
        // SAFETY: they were a box, and the call that used them has ended.
        drop(unsafe { Box::from_raw(self.bytes) });
    }
}

/// The copies that stand in for some of a call's buffers. It must outlive the arrays that it makes, and the
/// communicator must outlive it.
#[derive(Default)]
pub struct Staging(Vec<StandIn>);

/// The packed bytes of some elements.
#[inline(always)]
pub fn len_of(call: &Call) -> usize {
    call.count * call.datatype.size()
}

impl Staging {
    /// The first `blocks` blocks of a side whose blocks are all alike.
    ///
    /// # Safety
    /// The side has them, and the program keeps MPI's rules for them until the call has ended.
    #[inline(always)]
    pub unsafe fn regular(&mut self, side: Side, blocks: usize, usage: Use) -> Array {
        // SAFETY: as the caller promises.
        unsafe {
            let first = side.first();
            match first.datatype.basic_size() {
                Some(size) => Array::new(first.buffer, size * first.count * blocks),
                None => self.join((0..blocks).map(|index| side.block(index)), usage),
            }
        }
    }

    /// # Safety
    /// The program keeps MPI's rules for the blocks until the call has ended.
    #[inline(never)]
    pub unsafe fn join<'a>(&mut self, blocks: impl Iterator<Item = Call<'a>>, usage: Use) -> Array {
        let buffers = runtime().buffers();
        Array::joining(blocks.map(|call| {
            // SAFETY: as the caller promises.
            let buffer = unsafe { buffers.of(&call, usage == Use::Read) };
            if buffer.is_custom() {
                // SAFETY: likewise.
                unsafe { self.stand_in(call, usage) }
            } else {
                buffer
            }
        }))
    }

    /// # Safety
    /// As for [`Staging::join`].
    unsafe fn stand_in(&mut self, call: Call, usage: Use) -> Buffer {
        let bytes = Box::into_raw(vec![0; len_of(&call)].into_boxed_slice());
        // SAFETY: the hold keeps the type, the communicator outlives the copy, and the copy outlives the array.
        unsafe {
            self.0.push(StandIn {
                call: Call::new(
                    call.buffer,
                    call.count,
                    call.datatype.detach(),
                    0,
                    0,
                    call.comm.detach(),
                ),
                bytes,
                usage,
                _datatype: call.datatype.hold(),
            });
            BlockMut::new(bytes.cast(), bytes.len()).into()
        }
    }

    /// Fills the copies of what the call reads.
    ///
    /// # Safety
    /// The call is about to begin, on a thread of the program's.
    #[inline(always)]
    pub unsafe fn load(&self) {
        // SAFETY: as the caller promises.
        self.0
            .iter()
            .filter(|copy| copy.usage != Use::Write)
            .for_each(|copy| unsafe { copy.load() });
    }

    /// Gives the program what the call has written.
    ///
    /// # Safety
    /// The call has just ended, and this is a thread of the program's.
    #[inline(always)]
    pub unsafe fn store(&self) {
        // SAFETY: as the caller promises.
        self.0
            .iter()
            .filter(|copy| copy.usage != Use::Read)
            .for_each(|copy| unsafe { copy.store() });
    }
}

impl StandIn {
    #[inline(never)]
    unsafe fn load(&self) {
        // SAFETY: the buffer is lent to the call, which is not running.
        unsafe {
            runtime()
                .buffers()
                .of(&self.call, true)
                .pack_all(&mut *self.bytes)
        }
    }

    #[inline(never)]
    unsafe fn store(&self) {
        // SAFETY: the buffer is lent to the call, which is not running.
        unsafe {
            runtime()
                .buffers()
                .of(&self.call, false)
                .unpack(0, &*self.bytes)
        }
    }
}
