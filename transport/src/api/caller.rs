//! Accepting or rejecting one caller.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use super::lobby::Proved;
use super::{Endpoint, Error, ErrorKind, Worker};
use crate::types::address::Address;

/// A worker that has dialled and proved the secret, and waits up to its `peer_timeout` for an answer.
/// Dropping it rejects it.
pub struct Caller {
    pub(super) proved: Proved,
    /// The listener's.
    pub(super) worker: Worker,
}

impl Caller {
    /// Where it calls from.
    pub fn peer_addr(&self) -> SocketAddr {
        self.proved.sockets[1]
    }

    /// What it has set with [`Dial::client_id`](crate::Dial::client_id), or 0.
    pub fn client_id(&self) -> u64 {
        self.proved.offer.client_id
    }

    /// Makes it a peer of the listener's worker.
    pub fn accept(self) -> Result<Endpoint, Error> {
        let worker = self.worker.clone();
        self.accept_on(&worker)
    }

    /// Makes it a peer of any worker, such as one of a pool.
    pub fn accept_on(mut self, worker: &Worker) -> Result<Endpoint, Error> {
        let (core, offer) = (&worker.0.core, &self.proved.offer);
        worker.0.check_open()?;
        (core.expect_calls_from(&offer.address.encode())).map_err(Error::of)?;
        let own = Address::decode(core.address()).map_err(Error::of)?;
        // The caller knows only the number of its connection to the worker that has greeted it.
        let shared = offer
            .shared
            .filter(|_| Arc::ptr_eq(&worker.0, &self.worker.0));
        let mut address = offer.address.clone();
        let (answer, handle) = core.act(|engine| {
            if let Some(least) = shared {
                address.connection = least.max(engine.living_connection(address.name));
            }
            (
                own.encode_for(&address),
                engine.connect(address, Some(self.proved.sockets)),
            )
        });
        let endpoint = Endpoint::new(&worker.0, handle);
        if self.proved.answer(&answer) {
            return Ok(endpoint);
        } else if shared.is_none() {
            drop(endpoint.abort());
        }
        let cause = format!("the caller at {} has hung up", self.peer_addr());
        Err(Error::new(ErrorKind::PeerLost, cause))
    }

    /// Fails its dial with [`ErrorKind::Rejected`]. It learns no address.
    pub fn reject(self) {}
}

impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Caller");
        fields
            .field("peer_addr", &self.peer_addr())
            .finish_non_exhaustive()
    }
}
