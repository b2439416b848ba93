//! The library that Open MPI loads. It exports the component structs, and a few OpenSHMEM routines.

use std::ffi::c_int;

use rucx_ompi::component::{self, Component, ComponentCalls};
use rucx_ompi::pml::SUCCESS;
use rucx_ompi::shmem::ShmemComponents;

#[unsafe(no_mangle)]
static mca_pml_rucx_component: Component = Component::unfilled();
#[unsafe(no_mangle)]
static mca_coll_rucx_component: Component = Component::unfilled();
#[unsafe(no_mangle)]
static mca_osc_rucx_component: Component = Component::unfilled();
#[unsafe(no_mangle)]
static mca_mpool_rucx_component: Component = Component::unfilled();
#[unsafe(no_mangle)]
static mca_spml_rucx_component: Component = Component::unfilled();
#[unsafe(no_mangle)]
static mca_atomic_rucx_component: Component = Component::unfilled();
#[unsafe(no_mangle)]
static mca_sshmem_rucx_component: Component = Component::unfilled();
#[unsafe(no_mangle)]
static mca_scoll_rucx_component: Component = Component::unfilled();

/// Open MPI reads a struct right after it loads the library, so the loader fills them in.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    let version = [
        env!("CARGO_PKG_VERSION_MAJOR"),
        env!("CARGO_PKG_VERSION_MINOR"),
        env!("CARGO_PKG_VERSION_PATCH"),
    ];
    let version = version.map(|part| part.parse().unwrap_or(0));
    let pml = ComponentCalls {
        open: rucx_pml::open,
        register_params,
        init: rucx_pml::init,
        finalize: rucx_pml::finalize,
    };
    // The SPML starts and stops the other three.
    let shmem = ShmemComponents {
        spml: mca_spml_rucx_component.as_ptr(),
        atomic: mca_atomic_rucx_component.as_ptr(),
        sshmem: mca_sshmem_rucx_component.as_ptr(),
        scoll: mca_scoll_rucx_component.as_ptr(),
        register_params,
        init: rucx_spml::init,
        finalize: rucx_spml::finalize,
    };
    // SAFETY: the library is being loaded, so nobody has the structs' addresses yet.
    unsafe {
        mca_pml_rucx_component.fill_as_pml(&pml, version);
        mca_coll_rucx_component.fill_as_coll(&rucx_coll::CALLS, version);
        mca_osc_rucx_component.fill_as_osc(&mca_mpool_rucx_component, &rucx_osc::CALLS, version);
        shmem.fill(version);
    }
}

/// The parameters are the PML's. Beside another PML the SPML registers them again, under the same names.
unsafe extern "C" fn register_params() -> c_int {
    let register = |param: &rucx_params::Param| {
        // SAFETY: this is a component's `register_params`.
        unsafe { mca_pml_rucx_component.register(param.name, param.default, &param.description()) }
    };
    let mut missing = rucx_params::PARAMS
        .iter()
        .filter(|param| !component::has_parameter(param.name));
    let register_variable = |(variable, index)| {
        // SAFETY: as above.
        unsafe {
            mca_pml_rucx_component.register_variable(variable, index, rucx_runtime::read_variable)
        }
    };
    let mut variables = rucx_runtime::VARIABLES.into_iter().zip(0..);
    let registered = missing.try_for_each(register);
    (registered
        .and_then(|()| variables.try_for_each(register_variable))
        .err())
    .unwrap_or(SUCCESS)
}
