//! The engine's statuses in MPI's terms.

use std::ffi::c_int;

use rucx::raw::{Message, Status};
use rucx_ompi::pml::{ANY_SOURCE, ANY_TAG, ERR_TRUNCATE, SUCCESS};
use rucx_ompi::request::Outcome;
use rucx_runtime::Failures;

/// The status of a message that was sent, received or probed.
#[inline(always)]
pub fn described(message: Message, error: c_int) -> Outcome {
    Outcome {
        bytes: message.len,
        source: message.envelope.source as c_int,
        tag: message.envelope.tag,
        error,
        cancelled: false,
    }
}

/// The status of an operation that moved nothing.
pub fn blank(error: c_int, cancelled: bool) -> Outcome {
    Outcome {
        bytes: 0,
        source: ANY_SOURCE,
        tag: ANY_TAG,
        error,
        cancelled,
    }
}

/// The status of an operation that has ended. The cause of a failure is printed.
#[inline(always)]
pub fn outcome(status: Status, failures: &Failures) -> Outcome {
    match status {
        Status::Done(message) => described(message, SUCCESS),
        Status::Truncated(message) => described(message, ERR_TRUNCATE),
        Status::Cancelled => blank(SUCCESS, true),
        Status::Failed(error) => blank(failures.error_code(&error), false),
        Status::InProgress => unreachable!("the operation has ended"),
    }
}
