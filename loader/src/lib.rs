//! `librucx_loader.so`, to which every `mca_*_rucx.so` links.
//!
//! A shell's component path and a user's parameter file outlive a switch to another Open MPI, which
//! would warn in every job of a library that it cannot load. So this one links nothing of Open MPI. It
//! has the build for the running series fill in the component structs, or else fills them with
//! components that step aside.

mod absent;
mod host;
mod library;

use std::cell::UnsafeCell;
use std::ffi::{CStr, c_char, c_void};
use std::ptr;

const WORDS: usize = 128;

/// Room for any framework's component struct.
#[repr(C)]
struct Component(UnsafeCell<[u64; WORDS]>);

// SAFETY: it is written while this library is loaded, before any other code can reach it.
unsafe impl Sync for Component {}

macro_rules! components {
    ($($framework:literal => $symbol:ident,)+) => {
        $(
            #[unsafe(no_mangle)]
            static $symbol: Component = Component(UnsafeCell::new([0; WORDS]));
        )+
        static COMPONENTS: &[(&CStr, &Component)] = &[$(($framework, &$symbol)),+];
    };
}

components! {
    c"pml" => mca_pml_rucx_component,
    c"coll" => mca_coll_rucx_component,
    c"osc" => mca_osc_rucx_component,
    c"mpool" => mca_mpool_rucx_component,
    c"spml" => mca_spml_rucx_component,
    c"atomic" => mca_atomic_rucx_component,
    c"sshmem" => mca_sshmem_rucx_component,
    c"scoll" => mca_scoll_rucx_component,
}

/// Null for an unknown framework, or if its struct has less room than that.
///
/// # Safety
/// `framework` must be a C string.
unsafe extern "C" fn struct_of(framework: *const c_char, bytes: usize) -> *mut c_void {
    // SAFETY: as the caller promises.
    let framework = unsafe { CStr::from_ptr(framework) };
    match COMPONENTS.iter().find(|(name, _)| *name == framework) {
        Some((_, component)) if bytes <= size_of::<Component>() => component.0.get().cast(),
        _ => ptr::null_mut(),
    }
}

/// Open MPI reads a struct right after it loads the library.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    let Err(reason) = library::load(struct_of) else {
        return;
    };
    absent::keep_reason(reason);
    for (framework, component) in COMPONENTS {
        let place = component.0.get().cast::<absent::StandIn>();
        // SAFETY: it has the room and the alignment, and nobody else has its address yet.
        unsafe { place.write(absent::StandIn::of(framework)) };
    }
}
