//! The coll component, which serves only where rucx is the PML.

use std::ffi::c_int;

use rucx_ompi::component::Component;

#[unsafe(no_mangle)]
static mca_coll_rucx_component: Component = Component::unfilled();

/// # Safety
/// Only while the library is being loaded.
pub unsafe fn fill(version: [c_int; 3]) {
    // SAFETY: nobody has the struct's address yet.
    unsafe { mca_coll_rucx_component.fill_as_coll(&rucx_coll::CALLS, version) };
}
