//! An open adapter, its limits and its events.

use std::ffi::CStr;
use std::io;
use std::mem::zeroed;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;

use rdma_sys::*;

use super::library::loaded;

/// An open adapter.
pub(super) struct Context(NonNull<ibv_context>);

// SAFETY: libibverbs may be called from any thread.
unsafe impl Send for Context {}
// SAFETY: likewise.
unsafe impl Sync for Context {}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: everything that was made from the context keeps it alive.
        unsafe { (loaded().ibv_close_device)(self.raw()) };
    }
}

/// What an adapter reports by itself.
#[derive(Clone, Copy)]
pub(super) enum Event {
    PortChanged(u8),
    /// With an empty send queue, no completion would tell of this.
    PairFailed(u32),
    /// A queue pair that has failed or was stopped holds no shared receive any more.
    PairDrained(u32),
    /// The adapter or one of its shared queues no longer works.
    Fatal,
}

/// A descriptor of the library's, made nonblocking.
///
/// # Safety
/// It must stay open for the lifetime.
pub(super) unsafe fn nonblocking<'a>(descriptor: i32) -> io::Result<BorrowedFd<'a>> {
    // SAFETY: as the caller promises.
    let descriptor = unsafe { BorrowedFd::borrow_raw(descriptor) };
    rustix::io::ioctl_fionbio(descriptor, true)?;
    Ok(descriptor)
}

impl Context {
    pub fn raw(&self) -> *mut ibv_context {
        self.0.as_ptr()
    }

    /// Readable when [`Context::next_event`] has something.
    pub fn events(&self) -> io::Result<BorrowedFd<'_>> {
        // SAFETY: the context keeps the descriptor open.
        unsafe { nonblocking((*self.raw()).async_fd) }
    }

    /// After [`Context::events`].
    pub fn next_event(&self) -> Option<Event> {
        loop {
            let mut event = std::mem::MaybeUninit::<ibv_async_event>::zeroed();
            // SAFETY: the call fills the event, which is acknowledged once, after it has been read.
            let known = unsafe {
                if (loaded().ibv_get_async_event)(self.raw(), event.as_mut_ptr()) != 0 {
                    return None;
                }
                let known = Event::read(event.as_ptr());
                (loaded().ibv_ack_async_event)(event.as_mut_ptr());
                known
            };
            if known.is_some() {
                return known;
            }
        }
    }
}

impl Event {
    /// # Safety
    /// The library has filled `event`, which has not been acknowledged. Its queue pair, if it names
    /// one, is therefore live.
    unsafe fn read(event: *const ibv_async_event) -> Option<Self> {
        use ibv_event_type::*;
        // SAFETY: as the caller promises. A newer library has kinds that the enum lacks.
        let kind = unsafe { (&raw const (*event).event_type).cast::<u32>().read() };
        let is_among = |kinds: &[ibv_event_type]| kinds.iter().any(|known| *known as u32 == kind);
        // SAFETY: as the caller promises; the kind says which member the element is.
        unsafe {
            if is_among(&[IBV_EVENT_DEVICE_FATAL, IBV_EVENT_CQ_ERR, IBV_EVENT_SRQ_ERR]) {
                Some(Self::Fatal)
            } else if is_among(&[
                IBV_EVENT_PORT_ERR,
                IBV_EVENT_PORT_ACTIVE,
                IBV_EVENT_LID_CHANGE,
                IBV_EVENT_GID_CHANGE,
                IBV_EVENT_PKEY_CHANGE,
            ]) {
                Some(Self::PortChanged((*event).element.port_num as u8))
            } else if is_among(&[
                IBV_EVENT_QP_FATAL,
                IBV_EVENT_QP_REQ_ERR,
                IBV_EVENT_QP_ACCESS_ERR,
            ]) {
                Some(Self::PairFailed((*(*event).element.qp).qp_num))
            } else if is_among(&[IBV_EVENT_QP_LAST_WQE_REACHED]) {
                Some(Self::PairDrained((*(*event).element.qp).qp_num))
            } else {
                None
            }
        }
    }
}

/// What an adapter can do, as far as it matters here.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub ports: u8,
    pub completions: usize,
    pub shared_receives: usize,
    pub send_queue: usize,
    /// RDMA reads that it can have under way, and that it can serve, on one queue pair.
    pub reads: u8,
    pub region: u64,
}

/// Returns the adapter with its name.
///
/// # Safety
/// `device` is an entry of a list that has not been freed.
pub(super) unsafe fn open(device: *mut ibv_device) -> Result<(Context, String, Limits), String> {
    // SAFETY: as the caller promises; a device's name ends with a zero.
    let (name, transport) = unsafe {
        (
            CStr::from_ptr((*device).name.as_ptr())
                .to_string_lossy()
                .into_owned(),
            (*device).transport_type,
        )
    };
    // iWARP connects only through librdmacm.
    if transport != ibv_transport_type::IBV_TRANSPORT_IB {
        return Err(format!("{name} is neither InfiniBand nor RoCE"));
    }
    // SAFETY: as the caller promises.
    let context = NonNull::new(unsafe { (loaded().ibv_open_device)(device) }).map(Context);
    let context =
        context.ok_or_else(|| format!("cannot open {name}: {}", io::Error::last_os_error()))?;
    // SAFETY: all zeros is a valid description, which the call then fills.
    let attributes = unsafe {
        let mut attributes: ibv_device_attr = zeroed();
        ((loaded().ibv_query_device)(context.raw(), &mut attributes) == 0).then_some(attributes)
    };
    let attributes = attributes.filter(|attributes| attributes.max_srq > 0);
    let attributes = attributes.ok_or_else(|| format!("{name} has no shared receive queues"))?;
    let reads = attributes
        .max_qp_rd_atom
        .min(attributes.max_qp_init_rd_atom);
    let limits = Limits {
        ports: attributes.phys_port_cnt,
        completions: attributes.max_cqe as usize,
        shared_receives: attributes.max_srq_wr as usize,
        send_queue: attributes.max_qp_wr as usize,
        reads: reads.min(16) as u8,
        region: attributes.max_mr_size,
    };
    Ok((context, name, limits))
}
