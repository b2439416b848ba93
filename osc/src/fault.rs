//! Why a call fails.

use std::ffi::c_int;
use std::fmt::Display;

use rucx::raw::Error;
use rucx_ompi::osc::{ERR_RMA_RANGE, ERR_RMA_SYNC};
use rucx_ompi::process;
use rucx_runtime::Runtime;

pub enum Cause {
    /// The program's, with MPI's class for it.
    Mistake(c_int, String),
    Engine(Error),
    /// With MPI's code. Whatever there is to say has been said.
    Reported(c_int),
}

/// It is one word, so that a result stays in a register.
pub struct Fault(Box<Cause>);

pub type Outcome<T = ()> = Result<T, Fault>;

impl Fault {
    #[cold]
    pub fn mistake(class: c_int, text: impl Display) -> Self {
        Self(Box::new(Cause::Mistake(class, text.to_string())))
    }

    /// A call that the window's epochs do not allow.
    #[cold]
    pub fn out_of_turn(text: impl Display) -> Self {
        Self::mistake(ERR_RMA_SYNC, text)
    }

    #[cold]
    pub fn reported(code: c_int) -> Self {
        Self(Box::new(Cause::Reported(code)))
    }

    /// Prints the cause, and returns MPI's code.
    #[cold]
    pub fn report(self, runtime: &Runtime, window: &str) -> c_int {
        let (class, text) = match *self.0 {
            Cause::Mistake(class, text) => (class, text),
            Cause::Engine(error @ Error::OutsideWindow { .. }) => {
                (ERR_RMA_RANGE, error.to_string())
            }
            Cause::Engine(error) => return runtime.failures().error_code(&error),
            Cause::Reported(code) => return code,
        };
        process::warn(format_args!("{window}: {text}"));
        class
    }
}

impl From<Box<Error>> for Fault {
    #[cold]
    fn from(error: Box<Error>) -> Self {
        Self(Box::new(Cause::Engine(*error)))
    }
}
