//! The entry points of a PML, and Open MPI's services to one.

use std::ffi::{CStr, c_int};
use std::mem::MaybeUninit;
use std::ptr::NonNull;

pub use crate::sys::fields::{
    ANY_SOURCE, ANY_TAG, ERR_BUFFER, ERR_IN_STATUS, ERR_OTHER, ERR_REQUEST, ERR_ROOT, ERR_TRUNCATE,
    SUCCESS, UNDEFINED,
};
use crate::sys::{self, Comm, Datatype, fields};
pub use crate::sys::{Mode, Module, PmlCalls, Proc, RawMessage};

/// Any other mode of a send is as good as standard.
impl Mode {
    pub const SYNCHRONOUS: Self = Self(fields::SEND_SYNCHRONOUS);
    pub const BUFFERED: Self = Self(fields::SEND_BUFFERED);
    pub const STANDARD: Self = Self(fields::SEND_STANDARD);
}

/// What a program passed to a send or receive.
#[derive(Clone, Copy)]
pub struct Call<'call> {
    pub buffer: *mut u8,
    pub count: usize,
    pub datatype: Datatype<'call>,
    pub comm: Comm<'call>,
    pub peer: c_int,
    pub tag: c_int,
}

impl<'call> Call<'call> {
    /// Takes the arguments in the order of Open MPI's entry points.
    #[inline(always)]
    pub fn new(
        buffer: *const u8,
        count: usize,
        datatype: Datatype<'call>,
        peer: c_int,
        tag: c_int,
        comm: Comm<'call>,
    ) -> Self {
        Self {
            buffer: buffer.cast_mut(),
            count,
            datatype,
            comm,
            peer,
            tag,
        }
    }
}

pub type MessageSlot = *mut *mut RawMessage;

impl PmlCalls {
    /// The module for the component's `init` to return.
    ///
    /// # Safety
    /// Only from that function.
    pub unsafe fn module(&self, threads: bool) -> *mut Module {
        // SAFETY: nothing else uses the shim's one module struct then.
        unsafe { sys::rucx_module_fill(self, threads) }
    }
}

/// Checks that the peers have chosen this PML too, and returns Open MPI's code.
///
/// # Safety
/// The arguments are those of `add_procs`.
pub unsafe fn check_selected(procs: *mut *mut Proc, count: usize) -> c_int {
    // SAFETY: as the caller promises.
    unsafe { sys::rucx_check_selected(procs, count) }
}

/// The kind of collective whose messages have this negative tag, if that tells.
pub fn collective_of(tag: c_int) -> Option<&'static str> {
    // SAFETY: the shim returns null or a string literal.
    let kind =
        unsafe { CStr::from_ptr(NonNull::new(sys::rucx_collective_of(tag).cast_mut())?.as_ptr()) };
    kind.to_str().ok()
}

/// Makes an `MPI_Message` that carries `state`.
///
/// # Safety
/// The communicator must live until [`take_message`].
#[inline]
pub unsafe fn new_message(comm: Comm, source: u32, bytes: usize, state: u64) -> *mut RawMessage {
    // SAFETY: as the caller promises.
    let message = unsafe { sys::rucx_message_new(comm, source as c_int, bytes, state) };
    assert!(!message.is_null(), "no memory for an MPI_Message");
    message
}

pub fn null_message() -> *mut RawMessage {
    // SAFETY: it only gives an address.
    unsafe { sys::rucx_message_null() }
}

/// Frees an `MPI_Message`, sets the handle to `MPI_MESSAGE_NULL` and returns the communicator and the state.
///
/// # Safety
/// `slot` holds a result of [`new_message`].
#[inline]
pub unsafe fn take_message(slot: MessageSlot) -> (Comm<'static>, u64) {
    let mut comm = MaybeUninit::uninit();
    // SAFETY: as the caller promises, and the shim writes the communicator.
    unsafe {
        let state = sys::rucx_message_take(slot, comm.as_mut_ptr());
        (comm.assume_init(), state)
    }
}

/// A part of the buffer that the program attached. `MPI_Buffer_detach` waits until it is dropped.
pub struct AttachedBlock(NonNull<u8>);

impl AttachedBlock {
    /// `None` if there is no room, after a call of every progress function.
    pub fn new(len: usize) -> Option<Self> {
        // SAFETY: any length will do.
        NonNull::new(unsafe { sys::rucx_attached_allocate(len) }).map(Self)
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.0.as_ptr()
    }
}

impl Drop for AttachedBlock {
    fn drop(&mut self) {
        // SAFETY: the block came from the same allocator, and is freed once.
        unsafe { sys::rucx_attached_free(self.as_ptr()) };
    }
}
