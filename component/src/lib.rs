//! The library that `loader/` loads. It fills in the component structs, and exports a few OpenSHMEM routines.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr;
use std::sync::OnceLock;

use rucx_ompi::component::{self, Component, ComponentCalls};
use rucx_ompi::layout;
use rucx_ompi::pml::SUCCESS;
use rucx_ompi::shmem::{self, ShmemComponents};

/// Gives room of that size for a framework's struct, zeroed, aligned and lasting, or null.
type StructOf = unsafe extern "C" fn(framework: *const c_char, bytes: usize) -> *mut c_void;

static PML: OnceLock<&Component> = OnceLock::new();

/// Returns null, or the reason why this library cannot serve the process.
///
/// # Safety
/// Nothing else may be using the structs.
#[unsafe(no_mangle)]
unsafe extern "C" fn rucx_fill_components(struct_of: StructOf) -> *const c_char {
    static REASON: OnceLock<CString> = OnceLock::new();
    // SAFETY: as the caller promises.
    match layout::check_sizes().and_then(|()| unsafe { fill(struct_of) }) {
        Ok(()) => ptr::null(),
        Err(reason) => (REASON.get_or_init(|| CString::new(reason).unwrap_or_default())).as_ptr(),
    }
}

/// # Safety
/// Nothing else may be using the structs.
unsafe fn fill(struct_of: StructOf) -> Result<(), String> {
    let find = |framework: &CStr| {
        // SAFETY: the room is a `Component`'s, as `StructOf` promises.
        let found = unsafe {
            struct_of(framework.as_ptr(), size_of::<Component>())
                .cast::<Component>()
                .as_ref()
        };
        found.ok_or("librucx_loader.so is of another release: install rucx again")
    };
    let (pml, coll, osc, mpool) = (
        find(c"pml")?,
        find(c"coll")?,
        find(c"osc")?,
        find(c"mpool")?,
    );
    let version = [
        env!("CARGO_PKG_VERSION_MAJOR"),
        env!("CARGO_PKG_VERSION_MINOR"),
        env!("CARGO_PKG_VERSION_PATCH"),
    ];
    let version = version.map(|part| part.parse().unwrap_or(0));
    let calls = ComponentCalls {
        open: rucx_pml::open,
        register_params: register_as_pml,
        init: rucx_pml::init,
        finalize: rucx_pml::finalize,
    };
    // The SPML starts and stops the other three.
    let shmem = ShmemComponents {
        spml: find(c"spml")?.as_ptr(),
        atomic: find(c"atomic")?.as_ptr(),
        sshmem: find(c"sshmem")?.as_ptr(),
        scoll: find(c"scoll")?.as_ptr(),
        register_params,
        init: rucx_spml::init,
        finalize: rucx_spml::finalize,
    };
    PML.get_or_init(|| pml);
    // SAFETY: as the caller promises.
    unsafe {
        pml.fill_as_pml(&calls, version);
        coll.fill_as_coll(&rucx_coll::CALLS, version);
        osc.fill_as_osc(mpool, &rucx_osc::CALLS, version);
        shmem.fill(version);
    }
    Ok(())
}

/// An OpenSHMEM job starts MPI before it looks for an SPML.
unsafe extern "C" fn register_as_pml() -> c_int {
    // SAFETY: this is a component's `register_params`.
    let code = unsafe { register_params() };
    // A bad value is reported by the component that starts, if any does.
    let resolved = rucx_params::resolve(&component::parameter, &rucx_runtime::environment());
    if resolved.is_ok_and(|resolved| resolved.config.default_spml) {
        // SAFETY: this is the PML's `register_params`.
        unsafe { shmem::become_default() };
    }
    code
}

/// The parameters are the PML's. Beside another PML the SPML registers them again, under the same names.
unsafe extern "C" fn register_params() -> c_int {
    let pml = PML.get().expect("the structs are filled in");
    let register = |param: &rucx_params::Param| {
        // SAFETY: this is a component's `register_params`.
        unsafe { pml.register(param.name, param.default, &param.description()) }
    };
    let mut missing = rucx_params::PARAMS
        .iter()
        .filter(|param| !component::has_parameter(param.name));
    let register_variable = |(variable, index)| {
        // SAFETY: as above.
        unsafe { pml.register_variable(variable, index, rucx_runtime::read_variable) }
    };
    let mut variables = rucx_runtime::VARIABLES.into_iter().zip(0..);
    let registered =
        (missing.try_for_each(register)).and_then(|()| variables.try_for_each(register_variable));
    registered.err().unwrap_or(SUCCESS)
}
