//! One handle for each peer, however many `UcpEndpoint`s lead to it.

use std::collections::HashMap;
use std::sync::Arc;

use rucx::{Endpoint, PeerId, Stream};

use crate::events::{Inbox, Notice};
use crate::failure::Result;
use crate::table::{Handle, Table};

pub struct Connection {
    pub endpoint: Endpoint,
    pub stream: Stream,
}

pub struct Connections {
    inbox: Arc<Inbox>,
    table: Table<Connection>,
    handles: HashMap<PeerId, Handle>,
}

impl Connections {
    pub fn new(inbox: &Arc<Inbox>) -> Self {
        Self {
            inbox: inbox.clone(),
            table: Table::new("the endpoint's connection has ended"),
            handles: HashMap::new(),
        }
    }

    /// The loss of a peer is reported once for each handle.
    pub fn handle_of(&mut self, endpoint: &Endpoint) -> Handle {
        *self.handles.entry(endpoint.id()).or_insert_with(|| {
            let handle = self.table.insert(Connection {
                endpoint: endpoint.clone(),
                stream: endpoint.stream(),
            });
            let inbox = self.inbox.clone();
            endpoint.on_error(move |error| inbox.push(Notice::Lost(handle, error)));
            handle
        })
    }

    #[inline]
    pub fn get(&self, handle: Handle) -> Result<&Connection> {
        self.table.get(handle)
    }

    pub fn release(&mut self, handle: Handle) {
        if let Some(connection) = self.table.remove(handle) {
            self.handles.remove(&connection.endpoint.id());
        }
    }
}
