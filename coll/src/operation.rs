//! MPI's operations as the engine's reductions, which work on packed bytes.

use std::cell::Cell;

use rucx::raw::Kernel;
use rucx::raw::collective::Reduction;
use rucx_ompi::pml::Call;
use rucx_ompi::reduction::{Element, Op, OpHold};
use rucx_ompi::{Comm, Datatype, DatatypeHold};

use crate::arrays::len_of;
use crate::runtime::runtime;

/// The kernel of a communicator's latest predefined operation and type, by their addresses.
#[derive(Default)]
pub struct LastKernel(Cell<Option<((usize, usize), Kernel)>>);

// SAFETY: only the program's collective calls use it, and those on one communicator do not overlap.
unsafe impl Sync for LastKernel {}

fn kernel(op: Op, datatype: Datatype) -> Option<Kernel> {
    rucx_runtime::kernel(op.operation()?, Element::of(datatype)?)
}

impl LastKernel {
    #[inline(always)]
    pub fn get(&self, op: Op, datatype: Datatype) -> Option<Kernel> {
        match self.0.get() {
            Some((key, kernel)) if key == (op.address(), datatype.address()) => Some(kernel),
            _ => self.replace(op, datatype),
        }
    }

    #[inline(never)]
    fn replace(&self, op: Op, datatype: Datatype) -> Option<Kernel> {
        let kernel = kernel(op, datatype)?;
        self.0
            .set(Some(((op.address(), datatype.address()), kernel)));
        Some(kernel)
    }
}

#[derive(Clone)]
#[repr(C, align(64))]
struct Line([u8; 64]);

/// An operation that takes its operands as their datatype lays them out.
struct Foreign {
    op: OpHold,
    datatype: Datatype<'static>,
    comm: Comm<'static>,
    _datatype: Option<DatatypeHold>,
}

impl Foreign {
    /// Room for `count` elements, and the address of the first.
    fn room(&self, count: usize) -> (Vec<Line>, Call<'_>) {
        let (offset, len) = self.datatype.span(count);
        let skipped = offset.rem_euclid(size_of::<Line>() as isize);
        let mut lines = vec![Line([0; 64]); (skipped as usize + len).div_ceil(size_of::<Line>())];
        let buffer = lines
            .as_mut_ptr()
            .cast::<u8>()
            .wrapping_offset(skipped - offset);
        (
            lines,
            Call::new(buffer, count, self.datatype, 0, 0, self.comm),
        )
    }

    /// The left operand is always a copy, since it may be a post that others read too, and a program's function
    /// may write to it.
    ///
    /// # Safety
    /// As for a [`Kernel`], on whole elements and on a thread of the program's.
    unsafe fn reduce(&self, left: *const u8, right: *const u8, into: *mut u8, len: usize) {
        let (count, buffers) = (len / self.datatype.size(), runtime().buffers());
        let unpacked = |packed| {
            let (lines, call) = self.room(count);
            // SAFETY: the room has those elements, and the caller vouches for the bytes.
            unsafe {
                buffers
                    .of(&call, false)
                    .unpack(0, std::slice::from_raw_parts(packed, len))
            };
            (lines, call)
        };
        let (_lines, left) = unpacked(left);
        // SAFETY: as the caller promises. Elements that lie as they are packed are aligned as their array is.
        unsafe {
            if self.datatype.block(count + 1) == Some((0, len + self.datatype.size())) {
                std::ptr::copy(right, into, len);
                return self.op.op().reduce(left.buffer, into, count, self.datatype);
            }
            let (_lines, right) = unpacked(right);
            self.op
                .op()
                .reduce(left.buffer, right.buffer, count, self.datatype);
            buffers
                .of(&right, true)
                .pack_all(std::slice::from_raw_parts_mut(into, len));
        }
    }
}

/// For an operation that has no kernel.
///
/// # Safety
/// The communicator outlives the result.
#[inline(never)]
pub unsafe fn callback(op: Op, call: &Call) -> Reduction {
    // SAFETY: as the caller promises, and the hold keeps the type.
    let (datatype, comm) = unsafe { (call.datatype.detach(), call.comm.detach()) };
    let foreign = Foreign {
        op: op.hold(),
        datatype,
        comm,
        _datatype: datatype.hold(),
    };
    // SAFETY: the executor keeps a kernel's rules, cuts at whole elements, and calls only on the program's threads.
    Reduction::Callback(Box::new(move |left, right, into, len| unsafe {
        foreign.reduce(left, right, into, len)
    }))
}

/// # Safety
/// As for `MPI_Reduce_local`. The two have the same elements.
pub unsafe fn reduce_local(op: Op, from: &Call, into: &Call) {
    let (len, buffers) = (len_of(into), runtime().buffers());
    // SAFETY: as the caller promises, and each copy has the packed length.
    unsafe {
        let Some(kernel) = kernel(op, into.datatype) else {
            return op.reduce(from.buffer, into.buffer, into.count, into.datatype);
        };
        if into.datatype.basic_size().is_some() {
            return kernel(from.buffer, into.buffer, into.buffer, len);
        }
        let [left, mut right] = [from, into].map(|call| {
            let mut packed = vec![0; len];
            buffers.of(call, true).pack_all(&mut packed);
            packed
        });
        let result = right.as_mut_ptr();
        kernel(left.as_ptr(), result, result, len);
        buffers.of(into, false).unpack(0, &right);
    }
}
