//! The engine with its real links, a lock and a clock.

mod backoff;
mod cadence;
mod core;
mod deference;
mod duty;
mod handle;
mod idle_hook;
mod observation;
mod operations;
mod polling;
mod progress_thread;
pub(crate) mod rehearsal;
mod rma;
pub(crate) mod survey;
mod task;
mod tasks;
#[cfg(test)]
mod tests;
mod wait_queue;
mod waiting;
mod wakeup;
mod window;
mod worker_fd;
mod yields;

pub use self::handle::{Identity, Worker};
pub use self::idle_hook::IdleHook;
pub use self::progress_thread::ProgressThread;
pub use self::rma::{Region, RemoteRegion, Scope};
pub(crate) use self::task::{Driver, Port, Task};
#[cfg(test)]
pub(crate) use self::tasks::fill_waiters;
pub use self::window::Window;
pub(crate) use self::worker_fd::WorkerFd;
