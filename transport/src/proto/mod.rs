//! The protocols: tagged messages, remote memory access, windows and streams. `docs/protocols.md` describes them.
//!
//! Nothing here makes a system call or reads a clock. Each module uses only those listed after it:
//!
//! | Module | Its job |
//! |---|---|
//! | `engine` | The calls of the worker, and whose turn it is to send |
//! | `dispatch` | Puts arriving frames in order, and hands each to its protocol |
//! | `tag`, `rma`, `window`, `stream` | One protocol each, with its own state and frames. None uses another. |
//! | `peer` | What they borrow: the table of operations, and each peer's outbox |
//! | `select` | Which protocol suits an operation |
//! | `frame` | What all frames have in common |
//! | `lanes` | Makes a peer's lanes into one path |

#![forbid(unsafe_code)]

mod dispatch;
mod engine;
mod frame;
mod lanes;
mod peer;
mod rma;
mod select;
pub(crate) mod snapshot;
mod stream;
mod tag;
pub(crate) mod window;

pub use self::engine::Begun;
pub(crate) use self::engine::{Engine, Handle};
pub(crate) use self::rma::{Access, Observer, Place, ScopeId, ScopedAccess};
pub(crate) use self::select::{LEAST_AIDED, LONGEST_BATCHED, ProtocolTable, Tuning};
pub(crate) use self::stream::Chunk;
pub(crate) use self::tag::MOST_STALL_CHECKS;
pub(crate) use self::tag::Options;
