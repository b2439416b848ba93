//! libibverbs, loaded at run time so that rucx also works on hosts that lack it.
//!
//! Types come from `rdma-sys`, and so do the calls that go through a device's own table. Naming one
//! of its exported functions would make the library a dependency.

use std::ffi::{c_int, c_void};
use std::sync::LazyLock;

use libloading::os::unix::{Library as Handle, RTLD_NOW};
use rdma_sys::*;

const NAME: &str = "libibverbs.so.1";

/// What keeps a fork from parting the adapter and this process. Where the parent's next write gives
/// it new pages, the adapter goes on using the old ones: those of its own queues, too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fork {
    /// The kernel gives the child copies of pinned pages.
    CopiesPinnedPages,
    /// The library hides its queues and registered pages from children.
    HidesPinnedPages,
    /// It would have had to be asked before something else in the process registered memory.
    Unsafe,
}

macro_rules! functions {
    ($($name:ident: fn($($argument:ty),*) $(-> $result:ty)?;)*) => {
        pub(super) struct Library {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            pub fork: Fork,
        }

        /// # Safety
        /// `handle` is libibverbs, whose manual gives these functions these types.
        unsafe fn find_functions(handle: &'static Handle) -> Result<Library, String> {
            // SAFETY: as the caller promises, and the handle is never closed.
            unsafe {
                Ok(Library {
                    $($name: *handle.get(stringify!($name).as_bytes())
                        .or(Err(concat!("libibverbs has no ", stringify!($name))))?,)*
                    fork: prepare_for_forks(handle),
                })
            }
        }
    };
}

functions! {
    ibv_get_device_list: fn(*mut c_int) -> *mut *mut ibv_device;
    ibv_free_device_list: fn(*mut *mut ibv_device);
    ibv_open_device: fn(*mut ibv_device) -> *mut ibv_context;
    ibv_close_device: fn(*mut ibv_context) -> c_int;
    ibv_query_device: fn(*mut ibv_context, *mut ibv_device_attr) -> c_int;
    ibv_query_port: fn(*mut ibv_context, u8, *mut ibv_port_attr) -> c_int;
    ibv_query_gid: fn(*mut ibv_context, u8, c_int, *mut ibv_gid) -> c_int;
    ibv_query_pkey: fn(*mut ibv_context, u8, c_int, *mut u16) -> c_int;
    ibv_get_async_event: fn(*mut ibv_context, *mut ibv_async_event) -> c_int;
    ibv_ack_async_event: fn(*mut ibv_async_event);
    ibv_alloc_pd: fn(*mut ibv_context) -> *mut ibv_pd;
    ibv_dealloc_pd: fn(*mut ibv_pd) -> c_int;
    ibv_reg_mr: fn(*mut ibv_pd, *mut c_void, usize, c_int) -> *mut ibv_mr;
    ibv_dereg_mr: fn(*mut ibv_mr) -> c_int;
    ibv_create_comp_channel: fn(*mut ibv_context) -> *mut ibv_comp_channel;
    ibv_destroy_comp_channel: fn(*mut ibv_comp_channel) -> c_int;
    ibv_create_cq: fn(*mut ibv_context, c_int, *mut c_void, *mut ibv_comp_channel, c_int) -> *mut ibv_cq;
    ibv_destroy_cq: fn(*mut ibv_cq) -> c_int;
    ibv_get_cq_event: fn(*mut ibv_comp_channel, *mut *mut ibv_cq, *mut *mut c_void) -> c_int;
    ibv_ack_cq_events: fn(*mut ibv_cq, u32);
    ibv_create_srq: fn(*mut ibv_pd, *mut ibv_srq_init_attr) -> *mut ibv_srq;
    ibv_destroy_srq: fn(*mut ibv_srq) -> c_int;
    ibv_create_qp: fn(*mut ibv_pd, *mut ibv_qp_init_attr) -> *mut ibv_qp;
    ibv_modify_qp: fn(*mut ibv_qp, *mut ibv_qp_attr, c_int) -> c_int;
    ibv_destroy_qp: fn(*mut ibv_qp) -> c_int;
    ibv_wc_status_str: fn(ibv_wc_status::Type) -> *const std::ffi::c_char;
}

/// # Safety
/// `handle` is libibverbs.
unsafe fn prepare_for_forks(handle: &Handle) -> Fork {
    /// `IBV_FORK_UNNEEDED`. It and its function are missing before rdma-core 35.
    const UNNEEDED: c_int = 2;
    // SAFETY: both functions take nothing and return a number.
    let call = |name: &str| unsafe {
        Some(handle
            .get::<unsafe extern "C" fn() -> c_int>(name.as_bytes())
            .ok()?())
    };
    if call("ibv_is_fork_initialized") == Some(UNNEEDED) {
        Fork::CopiesPinnedPages
    } else if call("ibv_fork_init") == Some(0) {
        Fork::HidesPinnedPages
    } else {
        Fork::Unsafe
    }
}

static LIBRARY: LazyLock<Result<Library, String>> = LazyLock::new(|| {
    // SAFETY: libibverbs may be loaded at any time, and that is its name.
    unsafe {
        let handle = Handle::open(Some(NAME), RTLD_NOW)
            .map_err(|cause| format!("cannot load libibverbs: {cause}"))?;
        find_functions(Box::leak(Box::new(handle)))
    }
});

pub(super) fn load() -> Result<&'static Library, String> {
    LIBRARY.as_ref().map_err(String::clone)
}

/// For whoever holds an object of the library.
pub(super) fn loaded() -> &'static Library {
    LIBRARY.as_ref().expect("an object came from it")
}
