//! What every protocol borrows: the table of operations, and for each peer its path, the order of
//! its frames and its outbox. Nothing here calls a protocol.

mod closed;
pub(super) mod credit;
mod farewell;
pub(super) mod lease;
mod operation;
mod order;
mod outbox;
mod table;
mod turn;
mod writer;

pub(super) use self::farewell::Farewell;
pub(super) use self::operation::{Operation, Operations, Stage, Stores, outcome};
pub(super) use self::outbox::{Outbox, Peer, Settles};
pub(super) use self::table::{News, Peers, Shared};
pub(super) use self::turn::{Step, Turn};
pub(super) use self::writer::Writer;
