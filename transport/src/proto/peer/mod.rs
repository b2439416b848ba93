//! What every protocol borrows: the table of operations, and for each peer its path, the order of
//! its frames and its outbox. Nothing here calls a protocol.

pub(super) mod credit;
pub(super) mod lease;
mod operation;
mod order;
mod outbox;
mod table;
mod turn;
mod writer;

pub(super) use self::operation::{Operation, Operations, Stage, Stores, outcome};
pub(super) use self::outbox::{Outbox, Peer, Settles};
pub(super) use self::table::{Peers, Shared};
pub(super) use self::turn::{Step, Turn};
pub(super) use self::writer::Writer;
