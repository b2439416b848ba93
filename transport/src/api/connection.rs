//! Flushing and closing one connection, and hearing of its end.

use std::net::SocketAddr;
use std::sync::atomic::{Ordering::SeqCst, fence};

use super::{Endpoint, Error, ErrorKind, Request};
use crate::link::LinkSet;
use crate::proto::Engine;
use crate::types::completion::{Started, Status, Token};
use crate::types::envelope::Message;

impl Endpoint {
    /// Has `callback` called once, as by [`Request::on_end`], when the peer cannot be reached, has closed the
    /// connection or has ended, whether or not anything is under way. Closing this endpoint or its worker drops
    /// it uncalled. Until then, a handle that the callback holds keeps the worker alive.
    pub fn on_error(&self, callback: impl FnOnce(Error) + Send + 'static) {
        let core = &self.driver.core;
        let loss = Request::start(&self.driver, (), None, |(), token| {
            core.act(|engine| engine.await_failure(self.handle.peer, token).finished())
        });
        loss.on_end(|result, ()| match result {
            Err(error) if !matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::Closed) => {
                callback(error)
            }
            _ => {}
        });
    }

    /// Done when a dial has been accepted, all earlier sends have ended, and all earlier puts, gets and atomics are
    /// complete. So a long message must have met its receive. It fails if one of those does, or if the peer has gone.
    pub fn flush(&self) -> Request<()> {
        let (peer, scope) = (self.handle.peer, self.driver.scope.id());
        self.start_flush(|engine, token| engine.flush_endpoint(peer, scope, token))
    }

    /// Refuses new operations, cancels the receives that wait for this peer, and drops what has come from it unread.
    /// After a [flush](Self::flush) it ends the connection, which is over even if the request fails.
    ///
    /// The peer can still read all that has arrived, and learns of the end as a [loss](ErrorKind::PeerLost).
    /// If it has closed first, the request is done.
    pub fn close(&self) -> Request<()> {
        let (peer, scope) = (self.handle.peer, self.driver.scope.id());
        self.start_flush(|engine, token| engine.close_endpoint(peer, scope, token))
    }

    /// Closes by force, also after [`close`](Self::close). Whatever is under way fails with [`ErrorKind::Closed`]
    /// at the next progress, and the request is done at once.
    pub fn abort(&self) -> Request<()> {
        (self.driver.core).act_and_run_timers(|engine| engine.abort_endpoint(self.handle.peer));
        Request::ended(Status::Done(Message::NONE), ())
    }

    fn start_flush(
        &self,
        start: impl FnOnce(&mut Engine<LinkSet>, Token) -> Started,
    ) -> Request<()> {
        // Completes the stores to mapped regions.
        fence(SeqCst);
        Request::start(&self.driver, (), None, |(), token| {
            (self.driver.core).act_and_run_timers(|engine| start(engine, token).finished())
        })
    }

    fn sockets(&self) -> Option<[SocketAddr; 2]> {
        (self.driver.core).act(|engine| engine.sockets_of(self.handle.peer))
    }

    /// This side's end of the call to a listener, once there has been one. Data takes other sockets.
    pub fn local_addr(&self) -> Option<SocketAddr> {
        Some(self.sockets()?[0])
    }

    /// The other end of that call.
    pub fn peer_addr(&self) -> Option<SocketAddr> {
        Some(self.sockets()?[1])
    }
}
