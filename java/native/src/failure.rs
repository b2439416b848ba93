//! Failures, with UCX's status codes.

use rucx::{Error, ErrorKind};

pub const OK: i32 = 0;
pub const IO_ERROR: i32 = -3;
pub const NO_MEMORY: i32 = -4;
pub const INVALID_PARAM: i32 = -5;
pub const UNREACHABLE: i32 = -6;
pub const MESSAGE_TRUNCATED: i32 = -9;
pub const NO_DEVICE: i32 = -14;
pub const BUSY: i32 = -15;
pub const CANCELED: i32 = -16;
pub const UNSUPPORTED: i32 = -22;
pub const REJECTED: i32 = -23;
pub const NOT_CONNECTED: i32 = -24;
pub const CONNECTION_RESET: i32 = -25;

/// What becomes a `UcxException`, or the arguments of an `onError`.
pub struct Failure {
    pub status: i32,
    pub text: String,
}

pub type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    #[cold]
    pub fn new(status: i32, text: impl ToString) -> Self {
        let text = text.to_string();
        Self { status, text }
    }

    pub fn invalid(text: impl ToString) -> Self {
        Self::new(INVALID_PARAM, text)
    }
}

impl From<Error> for Failure {
    #[cold]
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::PeerLost if error.is_from_dial() => NOT_CONNECTED,
            ErrorKind::PeerLost => CONNECTION_RESET,
            ErrorKind::Refused if !error.is_from_dial() => UNREACHABLE,
            ErrorKind::Refused | ErrorKind::Rejected => REJECTED,
            ErrorKind::Truncated => MESSAGE_TRUNCATED,
            ErrorKind::Cancelled | ErrorKind::Closed => CANCELED,
            ErrorKind::InvalidInput => INVALID_PARAM,
            ErrorKind::Version => UNSUPPORTED,
            _ => IO_ERROR,
        };
        Self::new(status, error)
    }
}

impl From<jni::errors::Error> for Failure {
    fn from(error: jni::errors::Error) -> Self {
        Self::new(IO_ERROR, format!("a JNI call failed: {error}"))
    }
}
