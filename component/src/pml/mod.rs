//! The PML component: registration, selection, start and stop.

mod selection;

use std::ffi::c_int;
use std::sync::{Arc, Mutex, PoisonError};

use rucx_ompi::component::{self, Component, ComponentCalls};
use rucx_ompi::pml::{Module, SUCCESS};
use rucx_ompi::{launcher, layout, process};

use crate::engine::{self, Engine};

#[unsafe(no_mangle)]
static mca_pml_rucx_component: Component = Component::unfilled();

static ENGINE: Mutex<Option<Arc<Engine>>> = Mutex::new(None);

/// # Safety
/// Only while the library is being loaded.
pub unsafe fn fill(version: [c_int; 3]) {
    let calls = ComponentCalls {
        open,
        register_params,
        init,
        finalize,
    };
    // SAFETY: nobody has the struct's address yet.
    unsafe { mca_pml_rucx_component.fill_as_pml(&calls, version) };
}

/// The SPML's too: beside another PML it registers them again, under the same names.
pub unsafe extern "C" fn register_params() -> c_int {
    let register = |param: &rucx_params::Param| {
        // SAFETY: this is a component's `register_params`.
        unsafe { mca_pml_rucx_component.register(param.name, param.default, &param.description()) }
    };
    let mut missing = rucx_params::PARAMS
        .iter()
        .filter(|param| !component::has_parameter(param.name));
    missing.try_for_each(register).err().unwrap_or(SUCCESS)
}

/// Every job and `ompi_info` get this far, so it says nothing and takes nothing. A job that sets
/// the priority, even to a bad value, has asked for rucx.
unsafe extern "C" fn open() -> c_int {
    let has_priority =
        rucx_params::priority(&component::parameter, &engine::environment()) != Ok(0);
    // Of a list such as `monitoring,rucx`, Open MPI enters only the first.
    if has_priority || selection::is_named() {
        if let Err(difference) = layout::check_sizes() {
            process::refuse(difference);
        }
        // SAFETY: this is the component's `open`.
        unsafe { component::enter_selection() };
    }
    SUCCESS
}

unsafe extern "C" fn init(priority: *mut c_int, _: bool, threads: bool) -> *mut Module {
    // SAFETY: the argument tells of MPI_Init's thread level, and the question of a session's. The
    // PML notices a later session that asks for more.
    let threading = unsafe { engine::threading(threads || process::has_threads()) };
    // SAFETY: this is the component's `init`.
    let Some(engine) = (unsafe { selection::engine(threading) }) else {
        return std::ptr::null_mut();
    };
    if let Err(code) = rucx_ompi::address::publish(engine.worker.address()) {
        process::refuse(format_args!(
            "cannot publish this rank's address: Open MPI error {code}"
        ));
    }
    // SAFETY: this is the component's `init`, and Open MPI passes a place for the priority.
    let module = unsafe {
        launcher::hand_back();
        priority.write(selection::priority(&engine.config));
        rucx_pml::start(engine.worker.clone(), &engine.config, threading)
    };
    *ENGINE.lock().unwrap_or_else(PoisonError::into_inner) = Some(engine);
    module
}

unsafe extern "C" fn finalize() -> c_int {
    // SAFETY: this is the component's `finalize`.
    unsafe { rucx_pml::stop() };
    let engine = ENGINE.lock().unwrap_or_else(PoisonError::into_inner).take();
    if engine.is_some_and(|engine| engine.config.keep_launcher) {
        // SAFETY: as above.
        unsafe { launcher::keep() };
    }
    SUCCESS
}
