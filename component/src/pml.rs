//! The PML component, and the parameters that it registers.

use std::ffi::c_int;

use rucx_ompi::component::{self, Component, ComponentCalls};
use rucx_ompi::pml::SUCCESS;
use rucx_pml::{finalize, init, open};

#[unsafe(no_mangle)]
static mca_pml_rucx_component: Component = Component::unfilled();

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
