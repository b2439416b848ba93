//! The operations and the types of reductions.

use std::mem::MaybeUninit;

use crate::sys::{self, Datatype};
pub use crate::sys::{Element, Kernel, Kind, Op, Operation};

/// What a function of the shim has written, if it says that it has.
fn answer<T>(ask: impl FnOnce(*mut T) -> bool) -> Option<T> {
    let mut answer = MaybeUninit::uninit();
    // SAFETY: each of those functions has written its answer when it returns true.
    ask(answer.as_mut_ptr()).then(|| unsafe { answer.assume_init() })
}

impl Element {
    /// `None` unless it is a predefined type that rucx has arithmetic for.
    pub fn of(datatype: Datatype) -> Option<Self> {
        // SAFETY: the type is live.
        answer(|element| unsafe { sys::rucx_datatype_element(datatype, element) })
    }

    /// The bytes of `count` elements. A product that overflows fits no memory, and neither does this.
    pub fn len_of(self, count: usize) -> usize {
        count.saturating_mul(self.width.into())
    }
}

impl Kind {
    /// In the order of their numbers.
    pub const ALL: [Self; 14] = [
        Self::Signed,
        Self::Unsigned,
        Self::Real,
        Self::Complex,
        Self::SignedAndInt,
        Self::RealAndInt,
        Self::SignedPair,
        Self::RealPair,
        Self::Logical,
        Self::LongDouble,
        Self::LongDoubleComplex,
        Self::LongDoubleAndInt,
        Self::Quad,
        Self::QuadComplex,
    ];
}

impl Operation {
    /// In the order of their numbers.
    pub const ALL: [Self; 12] = [
        Self::And,
        Self::Or,
        Self::Xor,
        Self::Max,
        Self::Min,
        Self::Sum,
        Self::Product,
        Self::LogicalAnd,
        Self::LogicalOr,
        Self::LogicalXor,
        Self::MaxWithIndex,
        Self::MinWithIndex,
    ];

    /// For the kinds that Rust has no type for.
    pub fn wide_kernel(self, kind: Kind) -> Option<Kernel> {
        // SAFETY: it only reads a table.
        answer(|kernel| unsafe { sys::rucx_wide_kernel(self, kind, kernel) })
    }
}

impl Op<'_> {
    /// `None` for the program's own.
    pub fn operation(self) -> Option<Operation> {
        // SAFETY: it only compares addresses.
        answer(|operation| unsafe { sys::rucx_op_operation(self, operation) })
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0.addr().get()
    }

    pub fn commutes(self) -> bool {
        // SAFETY: the operation is live.
        unsafe { sys::rucx_op_commutes(self) }
    }

    /// Replaces each element at `into` by the result for its counterpart at `from` and itself. It may call the program.
    ///
    /// # Safety
    /// Each must be an aligned buffer of `count` elements, to which the operation applies.
    pub unsafe fn reduce(self, from: *const u8, into: *mut u8, count: usize, datatype: Datatype) {
        // SAFETY: as the caller promises.
        unsafe { sys::rucx_op_reduce(self, from, into, count, datatype) }
    }

    pub fn hold(self) -> OpHold {
        // SAFETY: the operation is live, and stays so while the hold has its reference.
        unsafe {
            sys::rucx_op_retain(self);
            OpHold(Op::from_raw(self.0))
        }
    }
}

/// A reference to an operation.
pub struct OpHold(Op<'static>);

impl OpHold {
    pub fn op(&self) -> Op<'_> {
        self.0
    }
}

impl Drop for OpHold {
    fn drop(&mut self) {
        // SAFETY: this gives back the reference that `hold` took.
        unsafe { sys::rucx_op_release(self.0) }
    }
}
