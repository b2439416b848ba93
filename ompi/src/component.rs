//! The structs that Open MPI looks up by name, and their parameters.

use std::cell::UnsafeCell;
use std::ffi::{CString, c_char, c_int, c_void};
use std::sync::atomic::AtomicPtr;

use parking_lot::Mutex;

use crate::coll::CollCalls;
use crate::osc::OscCalls;
use crate::sys;
pub use crate::sys::ComponentCalls;

const WORDS: usize = sys::COMPONENT_BYTES as usize / size_of::<u64>();

/// Room for a component struct, which is filled in when the library is loaded.
#[repr(C)]
pub struct Component(UnsafeCell<[u64; WORDS]>);

// SAFETY: it is written once, before any other code can reach it.
unsafe impl Sync for Component {}

impl Component {
    pub fn as_ptr(&self) -> *mut c_void {
        self.0.get().cast()
    }

    /// # Safety
    /// Nothing else may be using the component.
    pub unsafe fn fill_as_pml(&self, calls: &ComponentCalls, version: [c_int; 3]) {
        // SAFETY: the shim has checked the size, and the caller promises exclusive access.
        unsafe { sys::rucx_pml_fill(self.as_ptr(), calls, version.as_ptr()) }
    }

    /// # Safety
    /// Nothing else may be using the component.
    pub unsafe fn fill_as_coll(&self, calls: &'static CollCalls, version: [c_int; 3]) {
        // SAFETY: the shim has checked the size, and the caller promises exclusive access.
        unsafe { sys::rucx_coll_fill(self.as_ptr(), calls, version.as_ptr()) }
    }

    /// `pool` becomes the mpool component that goes with it.
    ///
    /// # Safety
    /// Nothing else may be using either.
    pub unsafe fn fill_as_osc(&self, pool: &Self, calls: &'static OscCalls, version: [c_int; 3]) {
        // SAFETY: the shim has checked the sizes, and the caller promises exclusive access.
        unsafe {
            sys::rucx_osc_fill(self.as_ptr(), calls, version.as_ptr());
            sys::rucx_mpool_fill(pool.as_ptr(), version.as_ptr());
        }
    }

    /// Registers `pml_rucx_NAME` as text, with the synonym `spml_rucx_NAME`.
    ///
    /// # Safety
    /// Only on the PML component, from its own `register_params` or the SPML's.
    pub unsafe fn register(&self, name: &str, default: &str, help: &str) -> Result<(), c_int> {
        let [name, default, help] =
            [name, default, help].map(|s| CString::new(s).expect("no zero byte"));
        let storage = lasting_word(default.as_ptr().cast_mut());
        // SAFETY: the strings outlive the call, and the storage is never freed.
        match unsafe {
            sys::rucx_param_register(self.as_ptr(), name.as_ptr(), help.as_ptr(), storage)
        } {
            code if code < 0 => Err(code),
            _ => Ok(()),
        }
    }

    /// Registers the performance variable `pml_rucx_NAME`, whose value is `read(index)`.
    ///
    /// # Safety
    /// As for [`Component::register`].
    pub unsafe fn register_variable(
        &self,
        variable: Variable,
        index: c_int,
        read: extern "C" fn(c_int) -> u64,
    ) -> Result<(), c_int> {
        let [name, help] =
            [variable.name, variable.help].map(|s| CString::new(s).expect("no zero byte"));
        let (name, help, class) = (name.as_ptr(), help.as_ptr(), variable.class as c_int);
        // SAFETY: the strings outlive the call, and this library stays loaded.
        match unsafe { sys::rucx_variable_register(self.as_ptr(), name, help, class, index, read) }
        {
            code if code < 0 => Err(code),
            _ => Ok(()),
        }
    }
}

/// A performance variable of MPI's tool interface.
#[derive(Clone, Copy)]
pub struct Variable {
    pub name: &'static str,
    pub class: VariableClass,
    pub help: &'static str,
}

/// In the shim's order.
#[derive(Clone, Copy)]
pub enum VariableClass {
    Counter,
    Aggregate,
    Level,
    Timer,
}

/// Storage for a parameter. Open MPI replaces the text with a copy, but uses the word for as long as
/// it likes, and then forgets it. The list keeps leak checkers from reporting that.
fn lasting_word(text: *mut c_char) -> *mut *mut c_char {
    static LEAKED: Mutex<Vec<&AtomicPtr<c_char>>> = Mutex::new(Vec::new());
    let word = &*Box::leak(Box::new(AtomicPtr::new(text)));
    LEAKED.lock().push(word);
    word.as_ptr()
}

/// Whether `pml_rucx_NAME` is registered. It is withdrawn when another PML is chosen.
pub fn has_parameter(name: &str) -> bool {
    // SAFETY: the name is a C string.
    CString::new(name).is_ok_and(|name| unsafe { sys::rucx_param_exists(name.as_ptr()) })
}

/// The text of `pml_rucx_NAME`, if the user has set it.
pub fn parameter(name: &str) -> Option<String> {
    let name = CString::new(name).ok()?;
    // SAFETY: the name is a C string, and so is a result that is not null.
    unsafe { sys::string(sys::rucx_param_value(name.as_ptr())) }
}

/// The text of one of Open MPI's own variables, by its full name.
///
/// # Safety
/// If there is such a variable, it must be a string.
pub unsafe fn ompi_parameter(name: &str) -> Option<String> {
    let name = CString::new(name).ok()?;
    // SAFETY: the name is a C string, and so is a string variable that is not null.
    unsafe { sys::string(sys::rucx_ompi_text(name.as_ptr())) }
}

/// One of Open MPI's own variables, by its full name, or false if there is none.
///
/// # Safety
/// If there is such a variable, it must be a boolean.
pub unsafe fn ompi_flag(name: &str) -> bool {
    // SAFETY: the name is a C string, and the caller vouches for the type.
    CString::new(name).is_ok_and(|name| unsafe { sys::rucx_ompi_flag(name.as_ptr()) })
}

/// The text of a string variable whose name starts with `btl_tcp_`, if the user or the site has set it.
///
/// # Safety
/// Only from a component's `init`, and with such a name.
pub unsafe fn btl_tcp_setting(name: &str) -> Option<String> {
    let name = CString::new(name).ok()?;
    // SAFETY: the name is a C string. A result that is not null is one too, from malloc, and is ours.
    unsafe {
        let value = sys::rucx_btl_tcp_setting(name.as_ptr());
        let text = sys::string(value);
        libc::free(value.cast());
        text
    }
}

/// Lets the PML compete by priority in a job that does not name it.
///
/// # Safety
/// Only from the component's `open`.
pub unsafe fn enter_selection() {
    // SAFETY: the list of candidates exists by then.
    unsafe { sys::rucx_enter_selection() }
}
