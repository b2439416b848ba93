//! Giving active messages to their handlers, in each sender's order.
//!
//! They wait among the engine's unexpected messages, so its credit bounds them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::active::{Bytes, Label};
use super::chores::{Chore, Pace};
use super::driver::{Driver, warn};
use super::{ActiveMessage, Claimed, Endpoint, Worker, callbacks};
use crate::proto::Handle;
use crate::types::completion::Matched;
use crate::types::envelope::Message;

/// Handlers that make progress themselves must not keep a call from returning.
const MESSAGES_AT_ONCE: usize = 256;

type Handler = Arc<Mutex<dyn FnMut(ActiveMessage) + Send>>;

/// Where a receive leaves its bytes, or nothing if it fails. A request would keep the worker alive.
type Arrival = Arc<Mutex<Option<Option<Vec<u8>>>>>;

/// One sender's messages from the first that had not wholly come. They hold up no other sender's.
struct Backlog {
    sender: Handle,
    /// The first is received into memory of its own.
    first: Option<(Message, Arrival)>,
    rest: VecDeque<(Message, Matched)>,
}

/// Whoever has it runs the handlers.
#[derive(Default)]
struct Turn {
    /// By the senders' serial numbers.
    backlogs: FxHashMap<u32, Backlog>,
    /// Ids without a handler that the user has been told of.
    unhandled: FxHashSet<u16>,
}

#[derive(Default)]
struct Handlers {
    by_id: Mutex<FxHashMap<u16, Handler>>,
    turn: Mutex<Turn>,
    has_backlogs: AtomicBool,
}

impl Worker {
    /// Has `handler` get the [active messages](Endpoint::send_active) for `id`, in place of any earlier one.
    ///
    /// Handlers run inside progress, one at a time and in each sender's order. One may call the worker, but no other
    /// runs until it has returned. A handle that it holds keeps the worker alive until that is closed.
    /// Messages wait for a worker's first handler. After that, one without a handler is dropped with a warning.
    pub fn set_handler(&self, id: u16, handler: impl FnMut(ActiveMessage) + Send + 'static) {
        let handlers = self.0.chores.get::<Handlers>();
        let _earlier = (handlers.by_id.lock()).insert(id, Arc::new(Mutex::new(handler)));
        if !self.0.is_open() {
            handlers.close();
        }
        self.0.after_call();
    }

    /// Drops the handler for `id`, once it has returned if it is running.
    pub fn remove_handler(&self, id: u16) {
        let _earlier = self.0.chores.get::<Handlers>().by_id.lock().remove(&id);
    }
}

impl Backlog {
    /// The first message and its bytes, once they have come. One that has failed is passed over.
    fn next(&mut self, driver: &Arc<Driver>) -> Option<(Message, Bytes)> {
        loop {
            if let Some((message, arrival)) = &self.first {
                let (message, bytes) = (*message, arrival.lock().take()?);
                self.first = None;
                if let Some(bytes) = bytes {
                    return Some((message, bytes.into()));
                }
            }
            let (message, matched) = self.rest.pop_front()?;
            let mut room = Vec::new();
            if room.try_reserve_exact(message.len).is_ok() {
                room.resize(message.len, 0);
            } else {
                warn(&format!(
                    "there is no memory for an active message of {} bytes, which is dropped",
                    message.len
                ));
            }
            let claimed =
                Claimed::new(matched, message, Endpoint::new(driver, self.sender.clone()));
            let arrival = self.first.insert((message, Arrival::default())).1.clone();
            (claimed.start_receive(room))
                .hand_to(move |result, bytes| *arrival.lock() = Some(result.ok().map(|_| bytes)));
        }
    }
}

impl Handlers {
    fn deliver(
        &self,
        unhandled: &mut FxHashSet<u16>,
        sender: Endpoint,
        message: Message,
        bytes: Bytes,
    ) {
        let label = Label::of(message.envelope);
        let claim = |pattern| {
            let (matched, message) = sender.driver.core.act(|engine| {
                let matched = engine.probe_and_match(pattern, None).ok()??;
                let message = engine.message_of(&matched);
                Some((matched, message))
            })?;
            Some(Claimed::new(matched, message, sender.clone()))
        };
        let on_demand = label.data_from(message.envelope.source).map(claim);
        // Closing its endpoint has dropped the data, or no rucx worker has sent this.
        if matches!(on_demand, Some(None)) || label.header_len > bytes.len() {
            return;
        }
        let message = ActiveMessage {
            label,
            bytes,
            on_demand: on_demand.flatten(),
            sender,
        };
        let handler = self.by_id.lock().get(&label.id).cloned();
        match handler {
            Some(handler) => callbacks::run(move || handler.lock()(message)),
            None if unhandled.insert(label.id) => {
                warn(&format!(
                    "active messages with id {} have no handler, and are dropped",
                    label.id
                ));
            }
            None => {}
        }
    }

    /// Takes the oldest message out of matching. Returns whether there was one.
    fn take_next(
        &self,
        driver: &Arc<Driver>,
        Turn {
            backlogs,
            unhandled,
        }: &mut Turn,
    ) -> bool {
        let mut bytes = Bytes::new();
        let Some((message, sender, delayed)) = driver.core.act(|engine| {
            let matched = engine.probe_and_match(Label::any(), None).ok()??;
            let message = engine.message_of(&matched);
            let sender = engine.handle_with(message.envelope.source);
            let is_read = !backlogs.contains_key(&sender.serial)
                && engine.try_read_matched(&matched, |whole| bytes.extend_from_slice(whole));
            Some((message, sender, (!is_read).then_some(matched)))
        }) else {
            return false;
        };
        let Some(matched) = delayed else {
            self.deliver(unhandled, Endpoint::new(driver, sender), message, bytes);
            return true;
        };
        let backlog = backlogs.entry(sender.serial).or_insert_with(|| Backlog {
            sender,
            first: None,
            rest: VecDeque::new(),
        });
        backlog.rest.push_back((message, matched));
        self.has_backlogs.store(true, Relaxed);
        true
    }

    fn has_message(driver: &Driver) -> bool {
        matches!(driver.core.probe(Label::any(), None), Ok(Some(_)))
    }
}

impl Chore<Driver> for Handlers {
    fn run(&self, driver: &Arc<Driver>, _: Pace) -> bool {
        let has_message = Self::has_message(driver);
        if !has_message && !self.has_backlogs.load(Relaxed) || callbacks::is_running() {
            return false;
        }
        let Some(mut turn) = self.turn.try_lock() else {
            return false;
        };
        let taken =
            (0..MESSAGES_AT_ONCE).take_while(|_| has_message && self.take_next(driver, &mut turn));
        let mut has_moved = taken.count() > 0;
        let Turn {
            backlogs,
            unhandled,
        } = &mut *turn;
        backlogs.retain(|_, backlog| {
            while let Some((message, bytes)) = backlog.next(driver) {
                has_moved = true;
                self.deliver(
                    unhandled,
                    Endpoint::new(driver, backlog.sender.clone()),
                    message,
                    bytes,
                );
            }
            backlog.first.is_some()
        });
        self.has_backlogs.store(!backlogs.is_empty(), Relaxed);
        if has_moved {
            // Another thread may be waiting for what a handler has done.
            driver.core.wake_waiters();
        }
        has_moved
    }

    fn is_waiting(&self, driver: &Driver) -> bool {
        Self::has_message(driver)
    }

    fn close(&self) {
        let _handlers = std::mem::take(&mut *self.by_id.lock());
    }
}
