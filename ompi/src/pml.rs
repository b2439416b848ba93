//! The entry points of a PML, and the host's services to one.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::NonNull;

use crate::request::{RawStatus, Request};
use crate::{Comm, Datatype, ffi};

// The shim asserts these values.
pub const ANY_SOURCE: c_int = -1;
pub const ANY_TAG: c_int = -1;
pub const SUCCESS: c_int = 0;
pub const ERR_BUFFER: c_int = 1;
pub const ERR_TRUNCATE: c_int = 15;
pub const ERR_OTHER: c_int = 16;
pub const ERR_IN_STATUS: c_int = 18;

/// The module struct, a process and an `MPI_Message`, none of which Rust looks into.
#[repr(transparent)]
pub struct Module(c_void);
#[repr(transparent)]
pub struct Proc(c_void);
#[repr(transparent)]
pub struct RawMessage(c_void);

/// A send's mode. Any other value is as good as standard.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Mode(c_int);

impl Mode {
    pub const SYNCHRONOUS: Self = Self(0);
    pub const BUFFERED: Self = Self(2);
    pub const STANDARD: Self = Self(4);
}

/// What a program passed to a send or receive.
#[derive(Clone, Copy)]
#[repr(C)]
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
type Procs = unsafe extern "C" fn(*mut *mut Proc, usize) -> c_int;
type StartSend = unsafe extern "C" fn(
    *const u8,
    usize,
    Datatype,
    c_int,
    c_int,
    Mode,
    Comm,
    *mut Request,
) -> c_int;

/// `struct rucx_pml_calls`.
#[repr(C)]
pub struct PmlCalls {
    pub add_procs: Procs,
    pub del_procs: Procs,
    pub enable: unsafe extern "C" fn(bool) -> c_int,
    pub progress: unsafe extern "C" fn() -> c_int,
    pub add_comm: unsafe extern "C" fn(Comm) -> c_int,
    pub del_comm: unsafe extern "C" fn(Comm) -> c_int,
    pub irecv_init:
        unsafe extern "C" fn(*mut u8, usize, Datatype, c_int, c_int, Comm, *mut Request) -> c_int,
    pub irecv:
        unsafe extern "C" fn(*mut u8, usize, Datatype, c_int, c_int, Comm, *mut Request) -> c_int,
    pub recv:
        unsafe extern "C" fn(*mut u8, usize, Datatype, c_int, c_int, Comm, *mut RawStatus) -> c_int,
    pub isend_init: StartSend,
    pub isend: StartSend,
    pub send: unsafe extern "C" fn(*const u8, usize, Datatype, c_int, c_int, Mode, Comm) -> c_int,
    pub iprobe: unsafe extern "C" fn(c_int, c_int, Comm, *mut c_int, *mut RawStatus) -> c_int,
    pub probe: unsafe extern "C" fn(c_int, c_int, Comm, *mut RawStatus) -> c_int,
    pub improbe:
        unsafe extern "C" fn(c_int, c_int, Comm, *mut c_int, MessageSlot, *mut RawStatus) -> c_int,
    pub mprobe: unsafe extern "C" fn(c_int, c_int, Comm, MessageSlot, *mut RawStatus) -> c_int,
    pub imrecv: unsafe extern "C" fn(*mut u8, usize, Datatype, MessageSlot, *mut Request) -> c_int,
    pub mrecv: unsafe extern "C" fn(*mut u8, usize, Datatype, MessageSlot, *mut RawStatus) -> c_int,
    pub start: unsafe extern "C" fn(usize, *mut Request) -> c_int,
    pub request_free: unsafe extern "C" fn(*mut Request) -> c_int,
    pub request_cancel: unsafe extern "C" fn(Request, c_int) -> c_int,
    pub revoke_comm: unsafe extern "C" fn(Comm, bool) -> c_int,
    pub dump: unsafe extern "C" fn(Comm, c_int) -> c_int,
}

impl PmlCalls {
    /// The module for the component's `init` to return.
    ///
    /// # Safety
    /// Only from that function.
    pub unsafe fn module(&self, threads: bool) -> *mut Module {
        // SAFETY: nothing else uses the shim's one module struct then.
        unsafe { ffi::rucx_module_fill(self, threads) }
    }
}

/// Checks that the peers have chosen this PML too, and returns Open MPI's code.
///
/// # Safety
/// The arguments are those of `add_procs`.
pub unsafe fn check_selected(procs: *mut *mut Proc, count: usize) -> c_int {
    // SAFETY: as the caller promises.
    unsafe { ffi::rucx_check_selected(procs, count) }
}

/// The kind of collective whose messages have this negative tag, if that tells.
pub fn collective_of(tag: c_int) -> Option<&'static str> {
    let kind = NonNull::new(ffi::rucx_collective_of(tag).cast_mut())?;
    // SAFETY: the shim returns string literals.
    unsafe { CStr::from_ptr(kind.as_ptr()) }.to_str().ok()
}

/// Makes an `MPI_Message` that carries `state`.
///
/// # Safety
/// The communicator must live until [`take_message`].
pub unsafe fn new_message(
    comm: Comm,
    source: u32,
    bytes: usize,
    state: *mut c_void,
) -> *mut RawMessage {
    // SAFETY: as the caller promises.
    let message = unsafe { ffi::rucx_message_new(comm, source as c_int, bytes, state) };
    assert!(!message.is_null(), "no memory for an MPI_Message");
    message
}

pub fn null_message() -> *mut RawMessage {
    ffi::rucx_message_null()
}

/// Frees an `MPI_Message`, sets the handle to `MPI_MESSAGE_NULL` and returns the state.
///
/// # Safety
/// `slot` holds a result of [`new_message`].
pub unsafe fn take_message(slot: MessageSlot) -> *mut c_void {
    // SAFETY: as the caller promises.
    unsafe { ffi::rucx_message_take(slot) }
}

/// A part of the buffer that the program attached. `MPI_Buffer_detach` waits until it is dropped.
pub struct AttachedBlock(NonNull<u8>);

impl AttachedBlock {
    /// `None` if there is no room, after a call of every progress function.
    pub fn new(len: usize) -> Option<Self> {
        NonNull::new(ffi::mca_pml_base_bsend_request_alloc_buf(len)).map(Self)
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.0.as_ptr()
    }
}

impl Drop for AttachedBlock {
    fn drop(&mut self) {
        // SAFETY: the block came from the same allocator, and is freed once.
        unsafe { ffi::mca_pml_base_bsend_request_free(self.as_ptr()) };
    }
}
