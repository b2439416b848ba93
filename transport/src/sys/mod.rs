//! Services of the operating system that several parts of the engine need.

pub(crate) mod bias;
mod clock;
pub(crate) mod descriptors;
mod epoll;
#[cfg(any(test, fuzzing))]
pub(crate) mod heap;
pub(crate) mod limits;
pub(crate) mod lock;
pub(crate) mod proof;
mod random;
mod reserve;
pub(crate) mod robust;
mod sealed;
mod socket;
mod thread;
pub(crate) mod unix;
pub(crate) mod valgrind;

pub(crate) use clock::coarse_time;
pub use clock::tick;
pub(crate) use epoll::ready_events;
pub(crate) use random::random;
pub(crate) use reserve::Reserve;
pub(crate) use sealed::sealed_file;
pub(crate) use socket::Socket;
pub(crate) use thread::{preemptions, spawn};
