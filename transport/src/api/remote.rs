//! Puts, gets and atomics on a peer's region.

use std::fmt;
use std::sync::Arc;

use zerocopy::FromBytes;

use super::buffer::Loan;
use super::driver::Driver;
use super::region::{ANY_OWNER, Key};
use super::{Endpoint, Error, Request};
use crate::datatype::BlockMut;
use crate::memory::{self, AtomicOp, Width};
use crate::proto::Handle;
use crate::types::completion::{Started, Status, Token};
use crate::types::error::Error as Cause;
use crate::worker;

/// `u32` or `u64`.
pub trait Word: sealed::Word {}
impl Word for u32 {}
impl Word for u64 {}

mod sealed {
    use zerocopy::{FromBytes, IntoBytes};

    pub trait Word: Copy + Default + Into<u64> + FromBytes + IntoBytes + Send + 'static {}
    impl Word for u32 {}
    impl Word for u64 {}
}

/// A change to one aligned word. Atomics on a word agree, whichever links bring them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Atomic<W> {
    /// Wraps round. Adding 0 reads the word.
    Add(W),
    /// Bitwise.
    And(W),
    /// Bitwise.
    Or(W),
    /// Bitwise.
    Xor(W),
    /// Stores the value.
    Swap(W),
    /// Stores `new` if the word holds `expected`.
    CompareSwap {
        /// What the word must hold.
        expected: W,
        /// What it then gets.
        new: W,
    },
}

impl<W: Word> Atomic<W> {
    fn for_engine(self) -> memory::Atomic {
        let (op, operand, expected) = match self {
            Self::Add(operand) => (AtomicOp::Add, operand, operand),
            Self::And(operand) => (AtomicOp::And, operand, operand),
            Self::Or(operand) => (AtomicOp::Or, operand, operand),
            Self::Xor(operand) => (AtomicOp::Xor, operand, operand),
            Self::Swap(operand) => (AtomicOp::Swap, operand, operand),
            Self::CompareSwap { expected, new } => (AtomicOp::CompareSwap, new, expected),
        };
        memory::Atomic {
            op,
            width: if size_of::<W>() == 4 {
                Width::Bits32
            } else {
                Width::Bits64
            },
            operand: operand.into(),
            expected: expected.into(),
        }
    }
}

/// A peer's [`Region`](crate::Region).
///
/// Unless it [is mapped](Self::is_mapped) or reached by RDMA, accesses are served only while its owner
/// makes progress. They keep no order, unless [`Worker::flush`](crate::Worker::flush) is done between them.
pub struct RemoteRegion {
    driver: Arc<Driver>,
    region: worker::RemoteRegion,
    _owner: Handle,
}

impl Endpoint {
    /// Opens one of the peer's regions, by a key that came in a message or any other way.
    pub fn open(&self, key: &[u8]) -> Result<RemoteRegion, Error> {
        let Key { owner, region } =
            Key::read_from_bytes(key).map_err(|_| Error::of(Cause::BadKey))?;
        let peer = self.handle.peer;
        let (name, is_dialling, loss) = self.driver.core.act(|engine| {
            let name = engine.address_of(peer).map(|address| address.name);
            (
                name,
                engine.is_dialling(peer),
                engine.loss_of(peer).cloned(),
            )
        });
        if owner.get() != ANY_OWNER && Some(owner.get()) != name {
            return Err(loss.map(Error::of).unwrap_or_else(|| {
                Error::invalid(match is_dialling {
                    true => {
                        "the dial has yet to be accepted, so the key cannot be checked; flush first"
                    }
                    false => "the key is that of another worker's region",
                })
            }));
        }
        Ok(RemoteRegion {
            _owner: self.handle.clone(),
            driver: self.driver.clone(),
            region: worker::RemoteRegion::open(&self.driver.scope, peer, &region),
        })
    }
}

impl RemoteRegion {
    /// The region's length in bytes.
    pub fn size(&self) -> usize {
        self.region.len()
    }

    /// Whether accesses are loads and stores, as they are on one host with `direct_access` on.
    pub fn is_mapped(&self) -> bool {
        self.region.is_mapped()
    }

    /// The status counts `len` bytes as moved.
    #[inline(always)]
    fn access(&self, len: usize, access: impl FnOnce() -> Started) -> Option<Status> {
        // An access to a mapping takes no lock of its own.
        let started = match self.is_mapped() {
            true => self.driver.core.act(|_| access()),
            false => access(),
        };
        started.finished().map(|mut status| {
            if let Status::Done(message) = &mut status {
                message.len = len;
            }
            status
        })
    }

    fn put_loan(&self, offset: usize, loan: Loan, token: Token) -> Option<Status> {
        let from = loan.into_buffer();
        self.access(from.len(), || self.region.put(offset, from, Some(token)))
    }

    fn get_loan(&self, offset: usize, loan: Loan<BlockMut>, token: Token) -> Option<Status> {
        let into = loan.into_buffer();
        self.access(into.len(), || self.region.get(offset, into, Some(token)))
    }

    fn apply(
        &self,
        offset: usize,
        atomic: memory::Atomic,
        loan: Loan<BlockMut>,
        token: Token,
    ) -> Option<Status> {
        if !offset.is_multiple_of(atomic.width as usize) {
            return Some(Status::failed(&Cause::Misaligned { offset }));
        }
        self.access(atomic.width as usize, || {
            self.region
                .atomic(offset, atomic, loan.block(), Some(token))
        })
    }

    /// Returns when `data` may be reused. The bytes may stay here until the next progress, and
    /// [`Worker::flush`](crate::Worker::flush) tells when they are in place, or that they were refused.
    pub fn put(&self, offset: usize, data: &[u8]) -> Result<(), Error> {
        (self
            .driver
            .run_from(data, |loan, token| self.put_loan(offset, loan, token)))
        .map(drop)
    }

    /// Starts a [put](Self::put) as a request.
    pub fn start_put<B: AsRef<[u8]> + Send + 'static>(&self, offset: usize, data: B) -> Request<B> {
        Request::start_from(&self.driver, data, |loan, token| {
            self.put_loan(offset, loan, token)
        })
    }

    /// Fills `buffer` with the bytes at `offset`.
    pub fn get(&self, offset: usize, buffer: &mut [u8]) -> Result<(), Error> {
        (self
            .driver
            .run_into(buffer, |loan, token| self.get_loan(offset, loan, token)))
        .map(drop)
    }

    /// Starts a [get](Self::get) as a request.
    pub fn start_get<B: AsMut<[u8]> + Send + 'static>(
        &self,
        offset: usize,
        buffer: B,
    ) -> Request<B> {
        Request::start_into(&self.driver, buffer, None, |loan, token| {
            self.get_loan(offset, loan, token)
        })
    }

    /// Changes the word at `offset`, and returns what it held before.
    pub fn atomic<W: Word>(&self, offset: usize, atomic: Atomic<W>) -> Result<W, Error> {
        let (mut previous, atomic) = (W::default(), atomic.for_engine());
        (self.driver).run_into(previous.as_mut_bytes(), |loan, token| {
            self.apply(offset, atomic, loan, token)
        })?;
        Ok(previous)
    }

    /// Starts an [atomic](Self::atomic) as a request, whose buffer is the word's previous value.
    pub fn start_atomic<W: Word>(&self, offset: usize, atomic: Atomic<W>) -> Request<W> {
        Request::start(&self.driver, W::default(), None, |previous, token| {
            // SAFETY: the request keeps the word untouched until the operation has ended.
            let loan = unsafe { Loan::of_sink(previous.as_mut_bytes()) };
            self.apply(offset, atomic.for_engine(), loan, token)
        })
    }
}

impl fmt::Debug for RemoteRegion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RemoteRegion")
            .field("size", &self.size())
            .finish()
    }
}
