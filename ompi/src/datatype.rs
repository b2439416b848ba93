//! Datatypes and the convertor.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicIsize, AtomicU64, Ordering::Relaxed};

use crate::pml::Call;
use crate::sys::{self, Datatype, StepKind, fields};

/// The offset of a basic type's bytes. It is a variable so that [`Datatype::allow_basic`] costs the short
/// paths no test of their own.
static BASIC_OFFSET: AtomicIsize = AtomicIsize::new(0);

/// One entry of a datatype's description. Offsets count from the element's address, in the first
/// round of every enclosing loop.
pub enum Step {
    Blocks {
        offset: isize,
        len: usize,
        count: usize,
        stride: isize,
    },
    Loop {
        count: usize,
        stride: isize,
    },
    EndLoop,
}

impl<'call> Datatype<'call> {
    /// The size of a predefined type that is one block at its address. Most messages have one.
    #[inline(always)]
    pub fn basic_size(self) -> Option<usize> {
        // SAFETY: the type is live, and these fields no longer change.
        unsafe {
            let is_basic = *fields::DATATYPE_FLAGS.of(self.0) & fields::BASIC_FLAGS
                == fields::BASIC_FLAGS
                && *fields::DATATYPE_TRUE_LB.of(self.0) == BASIC_OFFSET.load(Relaxed);
            is_basic.then(|| *fields::DATATYPE_SIZE.of(self.0))
        }
    }

    /// Without this no type has a [`Datatype::basic_size`], so no buffer takes a shortcut.
    pub fn allow_basic(is_allowed: bool) {
        BASIC_OFFSET.store(if is_allowed { 0 } else { isize::MIN }, Relaxed);
    }

    /// The kind of accelerator whose memory the program may pass, such as `cuda`.
    pub fn device_kind() -> Option<String> {
        // SAFETY: the shim returns null, or a C string that is never freed.
        unsafe { sys::string(sys::rucx_device_kind()) }
    }

    /// Whether only an accelerator can reach the address.
    #[expect(clippy::not_unsafe_ptr_arg_deref, reason = "it is only looked up")]
    pub fn is_device_address(address: *const u8) -> bool {
        // SAFETY: nothing is read at the address.
        unsafe { sys::rucx_is_on_device(address) }
    }

    /// Whether an element at `buffer` starts in memory that only an accelerator can reach.
    pub fn is_on_device(self, buffer: *const u8) -> bool {
        // SAFETY: the type is live, and its field no longer changes.
        Self::is_device_address(
            buffer.wrapping_offset(unsafe { *fields::DATATYPE_TRUE_LB.of(self.0) }),
        )
    }

    /// The offset and length of `count` elements, if they lie in one block.
    #[inline]
    pub fn block(self, count: usize) -> Option<(isize, usize)> {
        // SAFETY: the type is live.
        let sys::Block { offset, len } = unsafe { sys::rucx_datatype_block(self, count) };
        (len != usize::MAX).then_some((offset, len))
    }

    /// The offset and length of the least block that holds `count` elements, which have some bytes.
    pub fn span(self, count: usize) -> (isize, usize) {
        // SAFETY: the type is live.
        let sys::Block { offset, len } = unsafe { sys::rucx_datatype_span(self, count) };
        (offset, len)
    }

    /// # Safety
    /// The result must be used only while a hold lives, unless the type needs none.
    #[inline(always)]
    pub unsafe fn detach(self) -> Datatype<'static> {
        // SAFETY: as the caller promises.
        unsafe { Datatype::from_raw(self.0) }
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0.addr().get()
    }

    #[inline(always)]
    pub fn size(self) -> usize {
        // SAFETY: the type is live.
        unsafe { *fields::DATATYPE_SIZE.of(self.0) }
    }

    pub fn extent(self) -> isize {
        // SAFETY: the type is live.
        unsafe { sys::rucx_datatype_extent(self) }
    }

    /// Open MPI's own components may send a type that they can still change.
    pub fn is_committed(self) -> bool {
        // SAFETY: the type is live.
        unsafe { sys::rucx_datatype_is_committed(self) }
    }

    pub fn steps(self) -> impl Iterator<Item = Step> {
        (0..).map_while(move |index| {
            // SAFETY: the type is live, and any index will do.
            let step = unsafe { sys::rucx_datatype_step(self, index) };
            let (count, stride) = (step.count, step.stride);
            match step.kind {
                StepKind::Blocks => Some(Step::Blocks {
                    offset: step.offset,
                    len: step.len,
                    count,
                    stride,
                }),
                StepKind::Loop => Some(Step::Loop { count, stride }),
                StepKind::EndLoop => Some(Step::EndLoop),
                StepKind::End => None,
            }
        })
    }

    /// The word that the datatype keeps for the PML. It starts as zero, in a duplicate too.
    #[inline]
    pub fn slot(self) -> &'call AtomicU64 {
        // SAFETY: the word is aligned, lives with the type, and only the PML touches it.
        unsafe { AtomicU64::from_ptr(fields::DATATYPE_SLOT.of(self.0)) }
    }

    /// Has `destructor(value)` called when the type dies. Returns false if that cannot be arranged.
    ///
    /// # Safety
    /// Calls must not overlap, must all pass the same destructor, and come once for a type.
    pub unsafe fn on_destroy(
        self,
        destructor: unsafe extern "C" fn(*mut c_void),
        value: *mut c_void,
    ) -> bool {
        // SAFETY: the caller's promises are the shim's conditions.
        unsafe { sys::rucx_datatype_on_destroy(self, destructor, value) }
    }

    /// Frees what [`Datatype::on_destroy`] has set up.
    ///
    /// # Safety
    /// It must not overlap a call of that function.
    pub unsafe fn finalize() {
        // SAFETY: as the caller promises.
        unsafe { sys::rucx_datatype_finalize() }
    }

    /// `None` for a predefined type, which needs no hold.
    #[inline]
    pub fn hold(self) -> Option<DatatypeHold> {
        // SAFETY: the type is live, and stays so while the hold has its reference.
        unsafe { sys::rucx_datatype_retain(self).then(|| DatatypeHold(Datatype::from_raw(self.0))) }
    }
}

/// A reference to a datatype. Dropping the last one runs the program's attribute destructors, so
/// no lock may be held.
pub struct DatatypeHold(Datatype<'static>);

impl Drop for DatatypeHold {
    fn drop(&mut self) {
        // SAFETY: this gives back the reference that `hold` took.
        unsafe { sys::rucx_datatype_release(self.0) }
    }
}

/// Open MPI's own packer or unpacker for one buffer.
pub struct Convertor {
    raw: NonNull<sys::Convertor>,
    sends: bool,
}

// SAFETY: a convertor belongs to no thread, and every use takes it mutably.
unsafe impl Send for Convertor {}

impl Convertor {
    /// # Safety
    /// The call's buffer and datatype must stay valid while the convertor packs or unpacks.
    pub unsafe fn new(call: &Call, sends: bool) -> Self {
        // SAFETY: as the caller promises.
        let raw = unsafe { sys::rucx_convertor_new(call.buffer, call.count, call.datatype, sends) };
        let raw = NonNull::new(raw).expect("memory for a convertor");
        Self { raw, sends }
    }

    /// Packs the next whole basic elements. Returns the bytes.
    pub fn pack(&mut self, into: &mut [u8]) -> usize {
        assert!(self.sends);
        // SAFETY: `into` is writable, and the maker vouched for the buffer.
        unsafe { sys::rucx_convertor_move(self.raw.as_ptr(), into.as_mut_ptr(), into.len()) }
    }

    /// Unpacks the next bytes, which may split elements. Returns how many.
    pub fn unpack(&mut self, from: &[u8]) -> usize {
        assert!(!self.sends);
        let bytes = from.as_ptr().cast_mut();
        // SAFETY: a receiving convertor only reads `from`, and the maker vouched for the buffer.
        unsafe { sys::rucx_convertor_move(self.raw.as_ptr(), bytes, from.len()) }
    }

    pub fn rewind(&mut self) {
        // SAFETY: the convertor is live, and this touches no buffer.
        unsafe { sys::rucx_convertor_rewind(self.raw.as_ptr()) }
    }
}

impl Drop for Convertor {
    fn drop(&mut self) {
        // SAFETY: this is the only reference.
        unsafe { sys::rucx_convertor_free(self.raw.as_ptr()) }
    }
}
