//! Calling a [listener](super::Listener).

use std::fmt;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use super::call::{Answer, Call};
use super::listener::resolve;
use super::{Endpoint, Error, Worker, secret};
use crate::sys::{self, random};
use crate::types::address::{Address, ConnectionId};
use crate::types::error::Error as Cause;
use crate::worker as raw;

/// The choices of a [`Worker::start_dial`].
#[derive(Clone, Default)]
pub struct Dial {
    client_id: u64,
    from: Option<SocketAddr>,
    secret: Option<Vec<u8>>,
}

impl Dial {
    /// A number that the listener's program sees before it accepts.
    pub fn client_id(self, client_id: u64) -> Self {
        Self { client_id, ..self }
    }

    /// The local end of the call. Data takes other sockets.
    pub fn from(self, local: SocketAddr) -> Self {
        Self {
            from: Some(local),
            ..self
        }
    }

    /// The listener's secret, in place of the one in `secret_file`.
    pub fn secret(self, secret: &[u8]) -> Self {
        Self {
            secret: Some(secret.to_vec()),
            ..self
        }
    }
}

/// The listener's worker may have to call this one.
fn expect_calls(core: &raw::Worker, answer: Result<Answer, Cause>) -> Result<Answer, Cause> {
    answer.and_then(|answer| core.expect_calls_from(&answer.0.encode()).map(|()| answer))
}

impl Worker {
    /// Connects to the worker that listens at an address such as `"h1:7000"`. It waits up to
    /// `peer_timeout`, unless that is 0, for that one to accept, and makes no progress meanwhile.
    /// The connection is the one that [`connect`](Self::connect) gives, unless another worker has accepted it.
    ///
    /// Beyond loopback, the parameter `secret_file` must name a file with the listener's secret.
    pub fn dial(&self, to: impl ToSocketAddrs) -> Result<Endpoint, Error> {
        self.dial_and_wait(resolve(to)?, &Dial::default())
    }

    /// [Dials](Self::dial) with the secret itself.
    pub fn dial_with_secret(
        &self,
        to: impl ToSocketAddrs,
        secret: &[u8],
    ) -> Result<Endpoint, Error> {
        self.dial_and_wait(resolve(to)?, &Dial::default().secret(secret))
    }

    /// [Dials](Self::dial) for a connection of its own, and waits only to look up a host's name. Operations on the
    /// endpoint wait for the answer, as does its [flush](Endpoint::flush). If there is none, they fail and
    /// [`Endpoint::on_error`] says why. A thread sleeps on the call's socket until then.
    pub fn start_dial(&self, to: impl ToSocketAddrs, choices: &Dial) -> Result<Endpoint, Error> {
        let call = self.prepare_call(resolve(to)?, choices, false)?;
        let endpoint = Endpoint::new(&self.0, call.peer.clone());
        let started = sys::spawn("rucx-dial", move || {
            let answer = call.run();
            if let Some(core) = call.worker.upgrade() {
                let address = expect_calls(&core, answer).map(|(address, _)| address);
                core.act_and_run_timers(|engine| engine.end_dial(call.peer.peer, address));
            }
        });
        if let Err(cause) = started {
            drop(endpoint.abort());
            return Err(Error::of(Cause::system("start a thread to dial", cause)));
        }
        Ok(endpoint)
    }

    fn dial_and_wait(&self, to: Vec<SocketAddr>, choices: &Dial) -> Result<Endpoint, Error> {
        let call = self.prepare_call(to, choices, true)?;
        let (answer, dedicated) = (expect_calls(&self.0.core, call.run()), call.peer.peer);
        let handle = self.0.core.act_and_run_timers(|engine| match answer {
            Ok((address, _)) if !address.connection.is_shared() => {
                engine.end_dial(dedicated, Ok(address));
                Ok(call.peer)
            }
            answer => {
                engine.abort_endpoint(dedicated);
                answer.map(|(address, sockets)| engine.connect(address, Some(sockets)))
            }
        });
        Ok(Endpoint::new(&self.0, handle.map_err(Error::of)?))
    }

    fn prepare_call(
        &self,
        to: Vec<SocketAddr>,
        choices: &Dial,
        prefers_shared: bool,
    ) -> Result<Call, Error> {
        self.0.check_open()?;
        let secret = match &choices.secret {
            Some(bytes) => Some(secret::from_bytes(bytes)?),
            None => self.configured_secret()?,
        };
        let (mut candidates, mut refusal) = (Vec::new(), None);
        for to in to {
            match secret::needed_at(&to, secret.as_ref()) {
                Ok(secret) => candidates.push((to, secret)),
                Err(cause) => refusal = Some(Error::invalid(format!("cannot dial {to}: {cause}"))),
            }
        }
        let Some((first, _)) = candidates.first() else {
            return Err(refusal.expect("there was an address"));
        };
        let (core, label) = (&self.0.core, format!("the listener at {first}"));
        let own = Address {
            connection: ConnectionId::dedicated(u64::from_ne_bytes(random().map_err(Error::of)?)),
            ..Address::decode(core.address()).map_err(Error::of)?
        };
        Ok(Call {
            worker: Arc::downgrade(core),
            peer: core.act(|engine| engine.start_dial(label, own.connection.other_end())),
            candidates,
            from: choices.from,
            timeout: self.0.config.peer_timeout,
            client_id: choices.client_id,
            own,
            prefers_shared,
        })
    }
}

/// It leaves the secret out.
impl fmt::Debug for Dial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Dial");
        fields
            .field("client_id", &self.client_id)
            .field("from", &self.from)
            .finish_non_exhaustive()
    }
}
