//! An open worker, with all that Java has made on it.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use rucx::{
    ActiveMessage, Caller, Dial, Listener, Outcome, Region, RemoteRegion, SharedKey, Tags, Worker,
};

use crate::active;
use crate::connections::Connections;
use crate::events::{Events, Inbox, Notice};
use crate::failure::{BUSY, Failure, Result};
use crate::leftovers::{Leftovers, Probed};
use crate::memory::Span;
use crate::requests::Requests;
use crate::table::{Handle, Table};

/// Nothing else holds a handle to the worker, so it ends with this.
pub struct Session {
    pub regions: Table<Region<Span>>,
    pub remote_regions: Table<RemoteRegion>,
    pub listeners: Table<Listener>,
    pub callers: Table<Caller>,
    pub probed: Table<Probed>,
    pub leftovers: Leftovers,
    /// Active messages whose data is still with the sender.
    pub offers: Table<Box<ActiveMessage>>,
    pub connections: Connections,
    pub requests: Requests,
    pub inbox: Arc<Inbox>,
    pub worker: Worker,
}

pub fn socket_address(text: &str) -> Result<SocketAddr> {
    (text.parse()).map_err(|_| Failure::invalid(format!("{text} is no socket address")))
}

impl Session {
    pub fn new(worker: Worker) -> Self {
        let inbox = Inbox::new();
        Self {
            regions: Table::new("the memory has been deregistered"),
            remote_regions: Table::new("the remote key has been closed"),
            listeners: Table::new("the listener has been closed"),
            callers: Table::new("the connection request has been answered already"),
            probed: Table::new("the tagged message has been received already"),
            leftovers: Leftovers::default(),
            offers: Table::new("the active message's data has been received or released"),
            connections: Connections::new(&inbox),
            requests: Requests::new(&inbox),
            inbox,
            worker,
        }
    }

    pub fn listen(&mut self, at: SocketAddr) -> Result<Handle> {
        let listener = self.worker.listen(at).map_err(|error| {
            // An error tells its cause only in words.
            let in_use = io::Error::from_raw_os_error(libc::EADDRINUSE).to_string();
            match error.to_string().contains(&in_use) {
                true => Failure::new(BUSY, error),
                false => error.into(),
            }
        })?;
        Ok(self.listeners.insert(listener))
    }

    pub fn dial(&mut self, to: &str, from: Option<&str>, client_id: u64) -> Result<Handle> {
        let mut dial = Dial::default().client_id(client_id);
        if let Some(from) = from {
            dial = dial.from(socket_address(from)?);
        }
        let endpoint = self.worker.start_dial(socket_address(to)?, &dial)?;
        Ok(self.connections.handle_of(&endpoint))
    }

    pub fn probe(&self, tag: u64, mask: u64) -> Result<Option<Outcome>> {
        match self.leftovers.find(tag, mask) {
            None => Ok(self.worker.probe(None, Tags::masked(tag, mask))?),
            found => Ok(found),
        }
    }

    pub fn claim(&mut self, tag: u64, mask: u64) -> Result<Option<(Outcome, Handle)>> {
        let found = match self.leftovers.take(tag, mask) {
            Some(leftover) => Some(Probed::Left(leftover)),
            None => (self.worker.claim(None, Tags::masked(tag, mask))?).map(Probed::Claimed),
        };
        Ok(found.map(|message| (message.outcome(), self.probed.insert(message))))
    }

    pub fn expose(&mut self, key: &SharedKey, memory: Span, is_writable: bool) -> Result<Handle> {
        let region = match is_writable {
            true => self.worker.register_under(key, memory)?,
            false => self.worker.register_read_only(key, memory)?,
        };
        Ok(self.regions.insert(region))
    }

    pub fn handle_messages(&self, id: u16) {
        let inbox = self.inbox.clone();
        (self.worker).set_handler(id, move |message| {
            inbox.push(Notice::Message(Box::new(message)));
        });
    }

    /// Turns what the engine has done into events.
    #[inline(always)]
    pub fn gather(&mut self, events: &mut Events) -> Result<()> {
        if !self.inbox.is_empty() {
            self.empty_inbox(events)?;
        }
        self.requests.look(events);
        for (handle, listener) in self.listeners.iter_mut() {
            if listener.has_caller() {
                take_callers(handle, listener, &mut self.callers, events)?;
            }
        }
        Ok(())
    }

    /// Only a message for which there is no memory fails, and it takes no other notice with it.
    #[inline(never)]
    fn empty_inbox(&mut self, events: &mut Events) -> Result<()> {
        let mut verdict = Ok(());
        for notice in self.inbox.take() {
            match notice {
                Notice::Ended(slot, result) => {
                    self.requests.forget(slot);
                    events.ended(slot, result);
                }
                Notice::Lost(connection, error) => {
                    // What the peer did before it went comes first.
                    self.requests.look(events);
                    events.lost(connection, error);
                }
                Notice::Message(message) => {
                    let connection = self.connections.handle_of(message.sender());
                    let arrival = active::hand_over(message, connection, &mut self.offers);
                    verdict = verdict.and(arrival.map(|arrival| events.message(arrival)));
                }
            }
        }
        verdict
    }

    /// Gives the sends a moment to leave, ends the worker, and reports how its requests have ended.
    pub fn end(mut self, events: &mut Events) {
        self.requests.leave_all();
        let inbox = self.inbox.clone();
        let mut report = || {
            for notice in inbox.take() {
                if let Notice::Ended(slot, result) = notice {
                    events.ended(slot, result);
                }
            }
        };
        // A message in the inbox would keep the worker alive.
        report();
        drop(self);
        report();
    }
}

#[cold]
fn take_callers(
    handle: Handle,
    listener: &mut Listener,
    callers: &mut Table<Caller>,
    events: &mut Events,
) -> Result<()> {
    while let Some(caller) = listener.try_next_caller()? {
        let (client_id, address) = (caller.client_id(), caller.peer_addr().to_string());
        events.caller(handle, callers.insert(caller), client_id, address);
    }
    Ok(())
}
