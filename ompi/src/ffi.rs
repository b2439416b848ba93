//! The shim's functions, and the types of `shim/shim.h`.

use std::ffi::{c_char, c_int, c_void};

use crate::coll::{CollCalls, Reduction};
use crate::comm::Comm;
use crate::component::{Component, ComponentCalls};
use crate::datatype::Datatype;
use crate::faults::FaultCalls;
use crate::pml::{Call, Module, PmlCalls, Proc, RawMessage};
use crate::request::{Outcome, RawStatus, Request, RequestBase, WaitCalls};

#[repr(C)]
pub struct ClassSize {
    pub name: *const c_char,
    pub compiled: usize,
    pub loaded: usize,
}

#[repr(C)]
pub struct Block {
    pub offset: isize,
    pub len: usize,
}

pub const STEP_BLOCKS: i32 = 1;
pub const STEP_LOOP: i32 = 2;
pub const STEP_END_LOOP: i32 = 3;

#[repr(C)]
#[derive(Default)]
pub struct Step {
    pub offset: isize,
    pub stride: isize,
    pub len: usize,
    pub count: usize,
    pub kind: i32,
}

// SAFETY: the declarations match the shim's. Those marked safe take only handles whose makers
// have vouched for them, and references.
unsafe extern "C" {
    pub fn rucx_component_fill(
        component: *mut Component,
        calls: &ComponentCalls,
        version: &[c_int; 3],
    );
    pub fn rucx_coll_fill(
        component: *mut Component,
        calls: &'static CollCalls,
        version: &[c_int; 3],
    );
    pub safe fn rucx_is_wrapped() -> bool;
    pub fn rucx_isend_by_host(call: &Call, request: *mut Request) -> c_int;
    pub fn rucx_reduction_combine(reduction: &Reduction, left: *const u8, right: *mut u8);
    pub fn rucx_module_fill(calls: &PmlCalls, threads: bool) -> *mut Module;
    pub fn rucx_enter_selection();
    pub fn rucx_check_selected(procs: *mut *mut Proc, count: usize) -> c_int;
    pub fn rucx_param_register(
        component: *const Component,
        name: *const c_char,
        help: *const c_char,
        storage: *mut *mut c_char,
    ) -> c_int;
    pub fn rucx_param_exists(name: *const c_char) -> bool;
    pub fn rucx_param_value(name: *const c_char) -> *const c_char;
    pub fn rucx_btl_tcp_setting(full_name: *const c_char) -> *mut c_char;
    pub fn rucx_host_param_value(full_name: *const c_char) -> *const c_char;
    pub safe fn rucx_class_size(index: usize, size: &mut ClassSize) -> bool;
    pub safe fn rucx_compiled_series(series: &mut [c_int; 2]);
    pub safe fn rucx_host_banner(banner: &mut [u8; 256]);
    pub fn rucx_misread_struct() -> *const c_char;

    pub safe fn rucx_fault_calls() -> Option<&'static FaultCalls>;

    pub safe fn rucx_own_name() -> u64;
    pub safe fn rucx_host_name() -> *const c_char;
    pub safe fn rucx_local_peers() -> c_int;
    pub safe fn rucx_local_rank() -> c_int;
    pub safe fn rucx_has_threads() -> bool;
    pub safe fn rucx_host_progress();
    pub safe fn rucx_progress_register(poll: extern "C" fn() -> c_int);
    pub safe fn rucx_progress_unregister(poll: extern "C" fn() -> c_int);
    pub safe fn rucx_abort_job();
    pub safe fn rucx_has_windows() -> bool;
    pub safe fn rucx_launcher_job_size() -> u32;
    pub fn rucx_launcher_barrier();
    pub fn rucx_launcher_publish(key: *const c_char);
    pub fn rucx_launcher_is_published(key: *const c_char) -> bool;
    pub fn rucx_launcher_keep();
    pub fn rucx_launcher_hand_back();
    pub fn rucx_launcher_refresh(key_of_this_life: *const c_char);
    pub fn rucx_address_publish(key: *const c_char, address: *const u8, len: usize) -> c_int;
    pub fn rucx_address_fetch(
        name: u64,
        key: *const c_char,
        seconds: c_int,
        bytes: &mut *mut u8,
        len: &mut usize,
    ) -> c_int;

    pub safe fn rucx_comm_prepare(comm: Comm);
    pub safe fn rucx_comm_context(comm: Comm) -> u64;
    pub safe fn rucx_comm_name(comm: Comm, name: &mut [u8; 64]);
    pub safe fn rucx_comm_rank(comm: Comm) -> c_int;
    pub safe fn rucx_comm_peers(comm: Comm) -> c_int;
    pub safe fn rucx_comm_retain(comm: Comm);
    pub fn rucx_comm_release(comm: Comm);
    pub safe fn rucx_comm_is_permanent(comm: Comm) -> bool;
    pub fn rucx_comm_peer_name(comm: Comm, rank: c_int) -> u64;

    pub safe fn rucx_collective_of(tag: c_int) -> *const c_char;

    pub safe fn rucx_datatype_block(datatype: Datatype, count: usize) -> Block;
    pub safe fn rucx_datatype_size(datatype: Datatype) -> usize;
    pub safe fn rucx_datatype_extent(datatype: Datatype) -> isize;
    pub safe fn rucx_datatype_is_committed(datatype: Datatype) -> bool;
    pub safe fn rucx_datatype_slot(datatype: Datatype) -> *mut u64;
    pub safe fn rucx_datatype_retain(datatype: Datatype) -> bool;
    pub fn rucx_datatype_release(datatype: Datatype);
    pub safe fn rucx_datatype_step(datatype: Datatype, index: usize, step: &mut Step);
    pub fn rucx_datatype_on_destroy(
        datatype: Datatype,
        destructor: unsafe extern "C" fn(*mut c_void),
        value: *mut c_void,
    ) -> bool;
    pub fn rucx_datatype_finalize();
    pub fn rucx_convertor_new(call: &Call, sends: bool) -> *mut c_void;
    pub fn rucx_convertor_free(convertor: *mut c_void);
    pub fn rucx_convertor_move(convertor: *mut c_void, bytes: *mut u8, len: usize) -> usize;
    pub fn rucx_convertor_rewind(convertor: *mut c_void);

    pub fn rucx_request_construct(request: *mut RequestBase, calls: &PmlCalls);
    pub fn rucx_request_destruct(request: Request);
    pub fn rucx_status_fill(status: *mut RawStatus, outcome: &Outcome);
    pub fn rucx_request_complete(request: Request, outcome: &Outcome);
    pub safe fn rucx_request_retire(request: Request);
    pub fn rucx_request_copy_status(request: Request, statuses: *mut RawStatus, index: usize);
    pub fn rucx_status_set_error(statuses: *mut RawStatus, error: c_int);
    pub fn rucx_waits_install(calls: &WaitCalls);
    pub fn rucx_waits_restore();
    pub fn rucx_finish_wait(request: *mut Request, status: *mut RawStatus) -> c_int;
    pub fn rucx_finish_wait_any(
        count: usize,
        requests: *mut Request,
        index: *mut c_int,
        status: *mut RawStatus,
    ) -> c_int;
    pub fn rucx_finish_wait_some(
        count: usize,
        requests: *mut Request,
        done: *mut c_int,
        indices: *mut c_int,
        statuses: *mut RawStatus,
    ) -> c_int;
    pub fn rucx_finish_listed(
        request: *mut Request,
        statuses: *mut RawStatus,
        index: usize,
        pending: bool,
    ) -> c_int;

    pub fn rucx_message_new(
        comm: Comm,
        source: c_int,
        bytes: usize,
        state: *mut c_void,
    ) -> *mut RawMessage;
    pub safe fn rucx_message_null() -> *mut RawMessage;
    pub fn rucx_message_take(message: *mut *mut RawMessage) -> *mut c_void;

    // These are Open MPI's own. Only the addresses of the two requests are used.
    pub static mut ompi_request_null: u8;
    pub static mut ompi_request_empty: u8;
    pub safe fn mca_pml_base_bsend_request_alloc_buf(len: usize) -> *mut u8;
    pub fn mca_pml_base_bsend_request_free(block: *mut u8) -> c_int;
}
