//! The worker's calls. Each goes to its protocol, and the protocols then take turns on the link.

mod closing;
mod connections;
mod flushes;
mod messages;
mod observation;
mod peers;
mod progress;
mod requests;
mod rma;
mod state;
mod streams;
mod windows;

pub(crate) use self::connections::Handle;
pub(crate) use self::progress::Engine;
pub use self::windows::Begun;
