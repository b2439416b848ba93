//! The library's objects, each destroyed when its last user is.

use std::ffi::{CStr, c_int};
use std::io;
use std::mem::{MaybeUninit, zeroed};
use std::os::fd::BorrowedFd;
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;

use rdma_sys::*;

use super::device::{Context, nonblocking};
use super::library::loaded;

pub(super) fn made<T>(object: *mut T) -> io::Result<NonNull<T>> {
    NonNull::new(object).ok_or_else(io::Error::last_os_error)
}

pub(super) fn succeeded(code: c_int) -> io::Result<()> {
    match code {
        0 => Ok(()),
        // Some providers return -1 and set errno.
        ..0 => Err(io::Error::last_os_error()),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}

/// One of the library's objects, with the function that destroys it.
pub(super) struct Owned<T>(NonNull<T>, unsafe extern "C" fn(*mut T) -> c_int);

// SAFETY: libibverbs may be called from any thread.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: likewise.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    /// # Safety
    /// `object` is null or has just been made, `destroy` is its destructor, and whatever it was made
    /// from outlives the result.
    pub unsafe fn new(
        object: *mut T,
        destroy: unsafe extern "C" fn(*mut T) -> c_int,
    ) -> io::Result<Self> {
        Ok(Self(made(object)?, destroy))
    }

    pub fn raw(&self) -> *mut T {
        self.0.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: `new` has the promise.
        let outcome = succeeded(unsafe { (self.1)(self.raw()) });
        // The adapter might go on using memory that its owner is about to get back. With EIO the
        // adapter is gone.
        if let Err(cause) = outcome
            && cause.raw_os_error() != Some(libc::EIO)
        {
            panic!("cannot destroy an {}: {cause}", std::any::type_name::<T>());
        }
    }
}

/// A protection domain.
pub(super) struct Domain {
    pub pd: Owned<ibv_pd>,
    context: Arc<Context>,
}

/// Who may do what with registered memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rights {
    /// The adapter reads it, for this process's own requests.
    Source,
    /// It writes it too.
    Target,
    PeersRead,
    PeersReadAndWrite,
}

/// Memory that the adapter may access. Its pages are pinned.
pub(super) struct Registration {
    _mr: Owned<ibv_mr>,
    pub local_key: u32,
    pub remote_key: u32,
    _domain: Arc<Domain>,
}

impl Domain {
    pub fn new(context: Arc<Context>) -> io::Result<Arc<Self>> {
        // SAFETY: the fields drop in their order, so the context outlives the domain.
        let pd = unsafe {
            Owned::new(
                (loaded().ibv_alloc_pd)(context.raw()),
                loaded().ibv_dealloc_pd,
            )
        }?;
        Ok(Arc::new(Self { pd, context }))
    }

    /// # Safety
    /// Until the registration is dropped, the range must be fit for what `rights` allows.
    pub unsafe fn register(
        self: &Arc<Self>,
        start: *mut u8,
        len: usize,
        rights: Rights,
    ) -> io::Result<Registration> {
        use ibv_access_flags as flags;
        let access = match rights {
            Rights::Source => flags(0),
            Rights::Target => flags::IBV_ACCESS_LOCAL_WRITE,
            Rights::PeersRead => flags::IBV_ACCESS_REMOTE_READ,
            Rights::PeersReadAndWrite => {
                flags::IBV_ACCESS_LOCAL_WRITE
                    | flags::IBV_ACCESS_REMOTE_READ
                    | flags::IBV_ACCESS_REMOTE_WRITE
            }
        };
        // SAFETY: as the caller promises; the registration keeps the domain.
        unsafe {
            let mr = (loaded().ibv_reg_mr)(self.pd.raw(), start.cast(), len, access.0 as c_int);
            let mr = Owned::new(mr, loaded().ibv_dereg_mr)?;
            Ok(Registration {
                local_key: (*mr.raw()).lkey,
                remote_key: (*mr.raw()).rkey,
                _mr: mr,
                _domain: self.clone(),
            })
        }
    }
}

/// A range of registered memory.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub start: *mut u8,
    pub len: usize,
    pub key: u32,
}

// SAFETY: it is only an address.
unsafe impl Send for Span {}

impl Span {
    pub fn entry(self) -> ibv_sge {
        ibv_sge {
            addr: self.start.expose_provenance() as u64,
            length: self.len as u32,
            lkey: self.key,
        }
    }
}

/// What a completion says. After a failure only `id` and `queue_pair` mean anything.
#[derive(Clone, Copy)]
pub(super) struct Completion {
    pub id: u64,
    pub queue_pair: u32,
    pub status: ibv_wc_status::Type,
    pub len: usize,
    pub immediate: u32,
}

impl Completion {
    /// Why the request failed, if it did.
    pub fn failure(&self) -> Option<String> {
        Some(match self.status {
            ibv_wc_status::IBV_WC_SUCCESS => return None,
            ibv_wc_status::IBV_WC_RETRY_EXC_ERR => "no answer from its adapter".to_owned(),
            // SAFETY: the result is a string that lives for ever.
            status => unsafe { CStr::from_ptr((loaded().ibv_wc_status_str)(status)) }
                .to_string_lossy()
                .into_owned(),
        })
    }
}

/// The receive queue and the completion queue that all of a port's queue pairs share.
pub(super) struct Queues {
    pub srq: Owned<ibv_srq>,
    pub cq: Owned<ibv_cq>,
    channel: Owned<ibv_comp_channel>,
    pub domain: Arc<Domain>,
}

impl Queues {
    pub fn new(domain: Arc<Domain>, receives: usize, completions: usize) -> io::Result<Arc<Self>> {
        let (library, context) = (loaded(), domain.context.raw());
        let attr = ibv_srq_attr {
            max_wr: receives as u32,
            max_sge: 1,
            srq_limit: 0,
        };
        // SAFETY: locals and fields both drop so that each object outlives those made from it.
        unsafe {
            let channel = Owned::new(
                (library.ibv_create_comp_channel)(context),
                library.ibv_destroy_comp_channel,
            )?;
            let cq = (library.ibv_create_cq)(
                context,
                completions as c_int,
                null_mut(),
                channel.raw(),
                0,
            );
            let cq = Owned::new(cq, library.ibv_destroy_cq)?;
            let srq = (library.ibv_create_srq)(
                domain.pd.raw(),
                &mut ibv_srq_init_attr {
                    srq_context: null_mut(),
                    attr,
                },
            );
            let srq = Owned::new(srq, library.ibv_destroy_srq)?;
            Ok(Arc::new(Self {
                srq,
                cq,
                channel,
                domain,
            }))
        }
    }

    /// Readable after a completion that follows [`Queues::request_notice`].
    pub fn notices(&self) -> io::Result<BorrowedFd<'_>> {
        // SAFETY: the channel keeps the descriptor open.
        unsafe { nonblocking((*self.channel.raw()).fd) }
    }

    pub fn request_notice(&self) {
        // SAFETY: the queue is live. A failure only leaves a sleeper to its timer.
        unsafe { ibv_req_notify_cq(self.cq.raw(), 0) };
    }

    /// After [`Queues::notices`].
    pub fn take_notices(&self) {
        let (mut cq, mut context) = (null_mut(), null_mut());
        // SAFETY: the channel is live, and each event is acknowledged once.
        unsafe {
            while (loaded().ibv_get_cq_event)(self.channel.raw(), &mut cq, &mut context) == 0 {
                (loaded().ibv_ack_cq_events)(cq, 1);
            }
        }
    }

    /// Hands a batch of completions to `take`, and returns whether there may be more, or `None` if the
    /// queue has failed.
    #[inline]
    pub fn poll(&self, mut take: impl FnMut(Completion)) -> Option<bool> {
        const BATCH: usize = 32;
        let mut batch = [const { MaybeUninit::<ibv_wc>::uninit() }; BATCH];
        // SAFETY: the call writes at most that many entries.
        let count = unsafe { ibv_poll_cq(self.cq.raw(), BATCH as i32, batch.as_mut_ptr().cast()) };
        let count = usize::try_from(count).ok()?;
        for entry in &batch[..count] {
            let entry = entry.as_ptr();
            // SAFETY: the call has written this entry. Only fields that it defines are read.
            take(unsafe {
                let (id, queue_pair, status) = ((*entry).wr_id, (*entry).qp_num, (*entry).status);
                let is_receive = status == ibv_wc_status::IBV_WC_SUCCESS
                    && (*entry).opcode == ibv_wc_opcode::IBV_WC_RECV;
                let has_immediate =
                    is_receive && (*entry).wc_flags & ibv_wc_flags::IBV_WC_WITH_IMM.0 != 0;
                Completion {
                    id,
                    queue_pair,
                    status,
                    len: if is_receive {
                        (*entry).byte_len as usize
                    } else {
                        0
                    },
                    immediate: if has_immediate {
                        u32::from_be((*entry).imm_data_invalidated_rkey_union.imm_data)
                    } else {
                        0
                    },
                }
            });
        }
        Some(count == BATCH)
    }

    /// # Safety
    /// Each span is registered for writing, and left alone until its completion comes.
    pub unsafe fn post_receives(&self, receives: &[(u64, Span)]) -> io::Result<()> {
        let mut entries: Vec<_> = receives.iter().map(|(_, span)| span.entry()).collect();
        // SAFETY: all zeros is a valid request.
        let mut requests: Vec<ibv_recv_wr> = receives.iter().map(|_| unsafe { zeroed() }).collect();
        let mut next = null_mut();
        for (index, (id, _)) in receives.iter().enumerate().rev() {
            // SAFETY: both vectors have that index, and stay in place until the call below returns.
            unsafe {
                let request = requests.as_mut_ptr().add(index);
                request.write(ibv_recv_wr {
                    wr_id: *id,
                    next,
                    sg_list: entries.as_mut_ptr().add(index),
                    num_sge: 1,
                });
                next = request;
            }
        }
        if next.is_null() {
            return Ok(());
        }
        // SAFETY: the list is well formed, and the caller vouches for the memory.
        succeeded(unsafe { ibv_post_srq_recv(self.srq.raw(), next, &mut null_mut()) })
    }
}
