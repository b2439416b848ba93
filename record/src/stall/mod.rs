//! How `rucx stall` asks a running rank what it waits for.
//!
//! Each rank keeps an unnamed file open. The command reaches that through `/proc/PID/fd`, so the kernel
//! admits only the rank's own user, and the rank needs no socket, signal or thread. The command writes a
//! number into the file's first word, at which waiting threads glance, and each of them answers in a slot.

mod asker;
mod format;
mod model;
mod responder;

pub use asker::{Asker, Unanswerable};
pub use format::{FILE_LEN, FILE_NAME};
pub use model::{Activity, Answer, Identity};
pub use responder::Responder;
