//! Everything that Rust knows of the C side. No function or struct of the shim is declared by hand.

pub mod fields;
mod handles;

/// What bindgen makes of the headers in `shim/rucx`.
#[allow(dead_code, non_camel_case_types, clippy::type_complexity)]
mod shim {
    use super::handles::*;

    /// A slot for a function, which is never null.
    pub type Filled<F> = F;

    include!(concat!(env!("OUT_DIR"), "/shim.rs"));
}

use std::ffi::{CStr, c_char};

pub use handles::*;
pub use shim::*;

/// A copy of the string, unless the pointer is null.
///
/// # Safety
/// `text` is null or a C string.
pub unsafe fn string(text: *const c_char) -> Option<String> {
    // SAFETY: as the caller promises.
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })?;
    Some(text.to_string_lossy().into_owned())
}
