//! Remote memory access by frames.
//!
//! A target carries out one origin's accesses in the order in which they were started, so a fence
//! needs no frame. Only the bytes of a long get are read later, as they leave.
//!
//! That order is per peer, whatever the scope. A scope decides which peers a flush goes to, and which
//! flushes a failure reaches. The target knows no scopes: it names the regions where it has refused.

mod frame;
mod origin;
mod protocol;
mod regions;
mod scope;
mod target;

pub(super) use self::frame::Frame;
pub(crate) use self::frame::{Access, Place};
pub(crate) use self::origin::ScopedAccess;
pub(super) use self::protocol::Rma;
pub(crate) use self::scope::{Observer, ScopeId};
