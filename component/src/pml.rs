//! The PML component: registration, selection, start and stop.

use std::ffi::c_int;
use std::sync::{Arc, Mutex, PoisonError};

use rucx::raw::Threading;
use rucx_host::component::{self, ComponentCalls, PmlComponent};
use rucx_host::layout;
use rucx_host::pml::{Module, SUCCESS};

use crate::engine::{self, Engine};

#[unsafe(no_mangle)]
static mca_pml_rucx_component: PmlComponent = PmlComponent::unfilled();

/// Open MPI reads the struct right after it loads the library, so the loader fills it in.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

static ENGINE: Mutex<Option<Arc<Engine>>> = Mutex::new(None);

extern "C" fn on_load() {
    let version = [
        env!("CARGO_PKG_VERSION_MAJOR"),
        env!("CARGO_PKG_VERSION_MINOR"),
        env!("CARGO_PKG_VERSION_PATCH"),
    ];
    let calls = ComponentCalls {
        open,
        register_params,
        init,
        finalize,
    };
    // SAFETY: nobody has the struct's address before the library is loaded.
    unsafe { mca_pml_rucx_component.fill(&calls, version.map(|part| part.parse().unwrap_or(0))) };
}

unsafe extern "C" fn register_params() -> c_int {
    let register = |param: &rucx_params::Param| {
        // SAFETY: this is the component's `register_params`.
        unsafe { mca_pml_rucx_component.register(param.name, param.default, &param.description()) }
    };
    rucx_params::PARAMS
        .iter()
        .try_for_each(register)
        .err()
        .unwrap_or(SUCCESS)
}

/// Every job and `ompi_info` get this far, so it says nothing and takes nothing. A job that sets
/// the priority, even to a bad value, has asked for rucx.
unsafe extern "C" fn open() -> c_int {
    if rucx_params::priority(&component::parameter, &engine::environment()) != Ok(0) {
        if let Err(difference) = layout::check_sizes() {
            engine::refuse(difference);
        }
        // SAFETY: this is the component's `open`.
        unsafe { component::enter_selection() };
    }
    SUCCESS
}

unsafe extern "C" fn init(priority: *mut c_int, _: bool, threads: bool) -> *mut Module {
    let threading = match threads {
        true => Threading::CONCURRENT,
        // SAFETY: below MPI_THREAD_MULTIPLE a program makes one MPI call at a time, and the PML
        // calls neither the host nor itself while it holds a lock.
        false => unsafe { Threading::serialized() },
    };
    let engine = Engine::acquire(threading);
    // SAFETY: this is the component's `init`, and Open MPI passes a place for the priority.
    let module = unsafe {
        priority.write(engine.config.priority);
        rucx_pml::start(engine.worker.clone(), &engine.config, threading)
    };
    *ENGINE.lock().unwrap_or_else(PoisonError::into_inner) = Some(engine);
    module
}

unsafe extern "C" fn finalize() -> c_int {
    // SAFETY: this is the component's `finalize`.
    unsafe { rucx_pml::stop() };
    *ENGINE.lock().unwrap_or_else(PoisonError::into_inner) = None;
    SUCCESS
}
