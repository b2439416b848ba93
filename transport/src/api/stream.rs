//! Ordered bytes to and from one peer.

use std::ops::Deref;
use std::sync::Arc;
use std::{fmt, io};

use super::buffer::Loan;
use super::driver::Driver;
use super::request::Queue;
use super::{Endpoint, Error, Request, Sink, Source};
use crate::datatype::BlockMut;
use crate::proto::Chunk;
use crate::types::completion::{Status, Token};
use crate::types::endpoint;
use crate::types::envelope::Message;

/// When a stream's receive is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill {
    /// As soon as it holds at least one element.
    Any,
    /// When its buffer is full.
    All,
}

/// Bytes to and from one peer, in order and without message boundaries. All handles from one
/// endpoint are the same stream.
///
/// - Receives are filled in the order in which they were started, each from its own start.
/// - A receive takes only whole elements of its [`Datatype`](crate::Datatype), or bytes if it has
///   none. The start of an element waits in the stream for the rest.
/// - The reader holds at most `stream_buffer` unread bytes (4 MiB), or one element if that is longer.
///   Beyond that the writer's sends wait. A reader that has closed drops what it is sent.
/// - After [`finish`](Self::finish) or a failure, all bytes that have arrived can still be read. A
///   [`Fill::All`] receive is then done with fewer than it asked for. The next receive is done with
///   none if the stream was finished, and fails otherwise. It also fails if less than an element is
///   left, which a receive of bytes can then take.
#[derive(Clone, Debug)]
pub struct Stream(Endpoint);

impl Endpoint {
    /// The ordered bytes to and from this peer, which are independent of its tagged messages.
    pub fn stream(&self) -> Stream {
        Stream(self.clone())
    }
}

/// Bytes of a stream, in the memory in which the worker had stored them.
pub struct Fragment(Chunk);

impl Deref for Fragment {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Fragment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fragment")
            .field("len", &self.len())
            .finish()
    }
}

impl Stream {
    #[inline(always)]
    fn parts(&self) -> (&Arc<Driver>, endpoint::Endpoint) {
        (&self.0.driver, self.0.handle.peer)
    }

    #[inline(always)]
    fn write_at_once(&self, loan: &Loan) -> Option<Status> {
        let ((driver, peer), block) = (self.parts(), loan.block()?);
        let message = Message {
            len: block.len(),
            ..Message::default()
        };
        (driver.core.act(|engine| engine.try_write(peer, block))).then_some(Status::Done(message))
    }

    fn write_in_turn(&self, loan: Loan, token: Token) -> Option<Status> {
        let ((driver, peer), buffer) = (self.parts(), loan.into_buffer());
        (driver
            .core
            .act(|engine| engine.write(peer, buffer, Some(token))))
        .finished()
    }

    #[inline(always)]
    fn read_in_turn(&self, loan: Loan<BlockMut>, fill: Fill, token: Token) -> Option<Status> {
        let (driver, peer) = self.parts();
        if let (Some(block), 1) = (loan.block(), loan.element) {
            return driver.core.act(
                #[inline(always)]
                |engine| engine.read_block(peer, block, fill == Fill::All, token),
            );
        }
        let (element, buffer, waits_for_all) =
            (loan.element, loan.into_buffer(), fill == Fill::All);
        let started = (driver.core)
            .act(|engine| engine.read(peer, buffer, element, waits_for_all, Some(token)));
        started.finished()
    }

    /// Appends all of `data`, and returns when it may be reused.
    #[inline]
    pub fn send(&self, data: &(impl Source + ?Sized)) -> Result<(), Error> {
        let sent = self.0.driver.run_from(data, |loan, token| {
            (self.write_at_once(&loan)).or_else(|| self.write_in_turn(loan, token))
        });
        sent.map(drop)
    }

    /// Starts a [send](Self::send) as a request. The bytes of two sends are never mixed.
    #[inline]
    pub fn start_send<B: Source + Send + 'static>(&self, data: B) -> Request<B> {
        let driver = &self.0.driver;
        match driver.try_from(&data, |loan| self.write_at_once(&loan)) {
            Some(status) => Request::ended(status, data),
            None => {
                Request::start_from(driver, data, |loan, token| self.write_in_turn(loan, token))
            }
        }
    }

    /// Ends this direction after the earlier sends. The other direction stays open.
    pub fn finish(&self) -> Request<()> {
        let (driver, peer) = self.parts();
        Request::start(driver, (), None, |(), token| {
            (driver
                .core
                .act(|engine| engine.finish_stream(peer, Some(token))))
            .finished()
        })
    }

    /// Waits for the next bytes and returns how many it took, gaps not counted. That is 0 only at the
    /// end of the stream, or if `buffer` has no room for an element.
    #[inline]
    pub fn receive(&self, buffer: &mut (impl Sink + ?Sized), fill: Fill) -> Result<usize, Error> {
        let read =
            (self.0.driver).run_into(buffer, |loan, token| self.read_in_turn(loan, fill, token));
        read.map(|outcome| outcome.len)
    }

    /// Starts a [receive](Self::receive) as a request.
    pub fn start_receive<B: Sink + Send + 'static>(&self, buffer: B, fill: Fill) -> Request<B> {
        let queue = Some(Queue::Reads(self.0.handle.peer));
        Request::start_into(&self.0.driver, buffer, queue, |loan, token| {
            self.read_in_turn(loan, fill, token)
        })
    }

    /// Takes the next bytes that have arrived, however many they are, without copying them. An empty
    /// fragment is the end of the stream. It gives `None` if there are no bytes, or if a receive waits
    /// for them, and makes no progress.
    pub fn next_fragment(&self) -> Result<Option<Fragment>, Error> {
        let (driver, peer) = self.parts();
        driver.check_open()?;
        let chunk = driver.core.act(|engine| engine.take_chunk(peer));
        driver.after_call();
        Ok(chunk.map_err(Error::of)?.map(Fragment))
    }
}

impl io::Read for &Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(self.receive(buffer, Fill::Any)?)
    }
}

impl io::Write for &Stream {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.send(data)?;
        Ok(data.len())
    }

    /// A write returns only when its bytes have left, so there is nothing to do.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl io::Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self).read(buffer)
    }
}

impl io::Write for Stream {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        (&*self).write(data)
    }

    fn flush(&mut self) -> io::Result<()> {
        (&*self).flush()
    }
}
