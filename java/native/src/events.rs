//! What a worker has to tell Java, and the words in which `Board.java` reads it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rucx::{ActiveMessage, Error, Outcome};

use crate::board::Board;
use crate::failure::{Failure, OK};
use crate::table::Handle;

/// Java's number for a request that is under way. It uses the low ones first.
pub type Slot = u32;

/// How a request has ended.
pub struct End {
    pub status: i32,
    pub len: usize,
    pub tag: u64,
    /// Only a failure has one.
    pub text: String,
}

impl End {
    pub fn failed(status: i32, text: String) -> Self {
        Self {
            status,
            len: 0,
            tag: 0,
            text,
        }
    }
}

impl From<Result<Outcome, Error>> for End {
    fn from(result: Result<Outcome, Error>) -> Self {
        match result {
            Ok(outcome) => Self {
                status: OK,
                len: outcome.len,
                tag: outcome.full_tag,
                text: String::new(),
            },
            Err(error) => {
                let (len, tag) = error.truncated_message().unwrap_or_default();
                let Failure { status, text } = error.into();
                Self {
                    status,
                    len,
                    tag,
                    text,
                }
            }
        }
    }
}

/// What the engine's callbacks leave.
pub enum Notice {
    Ended(Slot, End),
    Lost(Handle, Error),
    Message(Box<ActiveMessage>),
}

/// The engine's callbacks cannot borrow the session in whose calls they run.
#[derive(Default)]
pub struct Inbox {
    /// Spares an idle progress the lock.
    has_notices: AtomicBool,
    notices: Mutex<VecDeque<Notice>>,
}

impl Inbox {
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    pub fn push(&self, notice: Notice) {
        let mut notices = self.notices.lock();
        notices.push_back(notice);
        self.has_notices.store(true, Relaxed);
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.has_notices.load(Relaxed)
    }

    pub fn take(&self) -> VecDeque<Notice> {
        let mut notices = self.notices.lock();
        self.has_notices.store(false, Relaxed);
        std::mem::take(&mut notices)
    }
}

const ENDED: i64 = 0;
const LOST: i64 = 1;
const CALLER: i64 = 2;
const MESSAGE: i64 = 3;

/// An active message, as Java gets it.
pub struct Arrival {
    pub id: u16,
    pub connection: Handle,
    /// It holds any data and then the header, and Java frees it.
    pub block: i64,
    pub header_len: usize,
    pub len: usize,
    /// Present if the data is still with its sender.
    pub offer: Option<Handle>,
}

/// The events that Java has yet to read. Those that have a text ask for it in their turn.
pub struct Events {
    pub board: Board,
    pub texts: VecDeque<String>,
}

impl Events {
    #[inline(always)]
    fn push_end(&mut self, slot: Slot, status: i32, len: usize, tag: u64) {
        let (len, tag) = (len as i64, tag as i64);
        (self.board).push([ENDED, slot.into(), status.into(), len, tag, 0, 0, 0]);
    }

    #[inline(always)]
    pub fn done(&mut self, slot: Slot, outcome: &Outcome) {
        self.push_end(slot, OK, outcome.len, outcome.full_tag);
    }

    pub fn ended(&mut self, slot: Slot, end: End) {
        if end.status != OK {
            self.texts.push_back(end.text);
        }
        self.push_end(slot, end.status, end.len, end.tag);
    }

    pub fn lost(&mut self, connection: Handle, error: Error) {
        let Failure { status, text } = error.into();
        self.texts.push_back(text);
        (self.board).push([LOST, connection, status.into(), 0, 0, 0, 0, 0]);
    }

    pub fn caller(&mut self, listener: Handle, caller: Handle, client_id: u64, address: String) {
        self.texts.push_back(address);
        (self.board).push([CALLER, listener, caller, client_id as i64, 0, 0, 0, 0]);
    }

    pub fn message(&mut self, arrival: Arrival) {
        self.board.push([
            MESSAGE,
            arrival.id.into(),
            arrival.connection,
            arrival.block,
            arrival.header_len as i64,
            arrival.len as i64,
            arrival.offer.unwrap_or(0),
            0,
        ]);
    }
}
