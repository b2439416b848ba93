//! The OpenSHMEM components. The SPML starts and stops them all.

use std::ffi::c_int;

use rucx_ompi::component::Component;
use rucx_ompi::shmem::ShmemComponents;

use crate::pml::register_params;

#[unsafe(no_mangle)]
static mca_spml_rucx_component: Component = Component::unfilled();
#[unsafe(no_mangle)]
static mca_atomic_rucx_component: Component = Component::unfilled();
#[unsafe(no_mangle)]
static mca_sshmem_rucx_component: Component = Component::unfilled();
#[unsafe(no_mangle)]
static mca_scoll_rucx_component: Component = Component::unfilled();

/// # Safety
/// Only while the library is being loaded.
pub unsafe fn fill(version: [c_int; 3]) {
    let components = ShmemComponents {
        spml: mca_spml_rucx_component.as_ptr(),
        atomic: mca_atomic_rucx_component.as_ptr(),
        sshmem: mca_sshmem_rucx_component.as_ptr(),
        scoll: mca_scoll_rucx_component.as_ptr(),
        register_params,
        init: rucx_spml::init,
        finalize: rucx_spml::finalize,
    };
    // SAFETY: nobody has the structs' addresses yet.
    unsafe { components.fill(version) };
}
