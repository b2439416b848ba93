//! The line of the Python script that this thread is running.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::LazyLock;

use rucx_record::Place;

use super::frame::symbol;

type Object = *mut c_void;

macro_rules! interpreter {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)+) => {
        /// The functions of CPython 3.10 or later, if the process has them.
        #[expect(non_snake_case)]
        struct Interpreter {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)+
        }

        static INTERPRETER: LazyLock<Option<Interpreter>> = LazyLock::new(|| {
            Some(Interpreter {$(
                // SAFETY: that is the function's documented signature.
                $name: unsafe {
                    std::mem::transmute::<Object, unsafe extern "C" fn($($argument),*) $(-> $result)?>(
                        symbol(stringify!($name))?,
                    )
                },
            )+})
        });
    };
}

interpreter! {
    Py_IsInitialized() -> c_int;
    Py_DecRef(Object);
    Py_IncRef(Object);
    PyErr_Clear();
    PyErr_Occurred() -> Object;
    PyEval_GetFrame() -> Object;
    PyFrame_GetBack(Object) -> Object;
    PyFrame_GetCode(Object) -> Object;
    PyFrame_GetLineNumber(Object) -> c_int;
    PyGC_Disable() -> c_int;
    PyGC_Enable() -> c_int;
    PyGILState_Check() -> c_int;
    PyGILState_Ensure() -> c_int;
    PyGILState_GetThisThreadState() -> Object;
    PyGILState_Release(c_int);
    PyInterpreterState_ThreadHead(Object) -> Object;
    PyObject_GetAttrString(Object, *const c_char) -> Object;
    PyThreadState_GetInterpreter(Object) -> Object;
    PyThreadState_Next(Object) -> Object;
    PyUnicode_AsUTF8(Object) -> *const c_char;
}

impl Interpreter {
    /// Another thread might hold the interpreter's lock while it waits in MPI for this one.
    fn may_lock(&self) -> bool {
        // SAFETY: these need no lock, and this thread's own state lives as long as it does.
        unsafe {
            if (self.Py_IsInitialized)() == 0 {
                return false;
            }
            let own = (self.PyGILState_GetThisThreadState)();
            let first =
                || (self.PyInterpreterState_ThreadHead)((self.PyThreadState_GetInterpreter)(own));
            let is_alone = || first() == own && (self.PyThreadState_Next)(own).is_null();
            !own.is_null() && ((self.PyGILState_Check)() != 0 || is_alone())
        }
    }

    /// # Safety
    /// This thread has the lock, no exception is set, and `frame` is a frame.
    unsafe fn file_of(&self, frame: Object) -> Option<String> {
        // SAFETY: as the caller promises. The text is copied while its object is held.
        unsafe {
            let code = (self.PyFrame_GetCode)(frame);
            let name = (self.PyObject_GetAttrString)(code, c"co_filename".as_ptr());
            let text = (!name.is_null()).then(|| (self.PyUnicode_AsUTF8)(name));
            let text = text.filter(|text| !text.is_null());
            let file = text.map(|text| CStr::from_ptr(text).to_string_lossy().into_owned());
            (self.Py_DecRef)(name);
            (self.Py_DecRef)(code);
            (self.PyErr_Clear)();
            file
        }
    }

    /// The innermost frame that is not mpi4py's own.
    ///
    /// # Safety
    /// This thread has the lock, and no exception is set.
    unsafe fn place(&self) -> Option<Place> {
        // SAFETY: as the caller promises. The loop holds one reference to `frame`, and both counters take null.
        unsafe {
            let (mut frame, mut place) = ((self.PyEval_GetFrame)(), None);
            (self.Py_IncRef)(frame);
            while !frame.is_null() && place.is_none() {
                let line = (self.PyFrame_GetLineNumber)(frame).max(0) as u32;
                let file = self
                    .file_of(frame)
                    .filter(|file| !file.contains("/mpi4py/"));
                place = file.map(|file| Place::Script { file, line });
                let outer = (self.PyFrame_GetBack)(frame);
                (self.Py_DecRef)(std::mem::replace(&mut frame, outer));
            }
            (self.Py_DecRef)(frame);
            place
        }
    }
}

pub fn place() -> Option<Place> {
    let python = INTERPRETER.as_ref().filter(|python| python.may_lock())?;
    // SAFETY: the interpreter is running. Without collections no finalizer runs, so nothing calls MPI.
    unsafe {
        let before = (python.PyGILState_Ensure)();
        let was_collecting = (python.PyGC_Disable)() != 0;
        let place = (python.PyErr_Occurred)().is_null().then(|| python.place());
        if was_collecting {
            (python.PyGC_Enable)();
        }
        (python.PyGILState_Release)(before);
        place.flatten()
    }
}
