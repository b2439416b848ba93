//! Memory that peers can put to, get from and update atomically.
//!
//! Within one mapping, every access is made with the engine locked. So the threads of a process never
//! race on a byte, and no reference to the memory exists, which peers may change at any time.

use std::fmt;
use std::sync::Arc;

use zerocopy::{FromBytes, IntoBytes};

use super::buffer::Loan;
use super::driver::Driver;
use super::{Endpoint, Error, Request, Worker};
use crate::datatype::BlockMut;
use crate::memory::{self, AtomicOp, MappedRange, RegionKey, SharedFd, SharedMemory, Width};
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

/// Memory that every peer with its [key](Self::key) can read and write. Once it is dropped, accesses
/// by frames are refused, and those of a peer that has mapped it go nowhere. One by RDMA costs its
/// peer the verbs lanes to this worker for a while, so peers should be done first.
pub struct Region {
    /// It goes first, so that the engine has let go of the memory when that does.
    _registration: worker::Region,
    driver: Arc<Driver>,
    key: Vec<u8>,
    /// It lies in `_memory`.
    range: MappedRange,
    _file: Option<SharedFd>,
    _memory: SharedMemory,
}

impl Worker {
    /// Makes a region of `len` zero bytes, which start at a page. A page takes memory once it is
    /// touched, or at once where there is a verbs adapter. While a worker has regions, one sleeping
    /// thread hands them to the peers on this host.
    pub fn register(&self, len: usize) -> Result<Region, Error> {
        self.0.check_open()?;
        if len == 0 {
            return Err(Error::invalid("a region needs at least one byte"));
        }
        let core = &self.0.core;
        let memory = SharedMemory::create("rucx-region", len)
            .map_err(|cause| Error::of(Cause::system("make a region", cause)))?;
        let file = core.maps_regions().then(|| core.share(&memory));
        let file = file.transpose().map_err(Error::of)?;
        // SAFETY: the region keeps the memory, and takes the range from the engine before dropping it.
        let range = unsafe { memory.range() };
        let mut registration = worker::Region::register(core, range);
        registration.pin(true, 1);
        let key = registration.key(file.as_ref());
        Ok(Region {
            _registration: registration,
            driver: self.0.clone(),
            key: [&core.name().to_le_bytes(), key.as_bytes()].concat(),
            range,
            _file: file,
            _memory: memory,
        })
    }
}

impl Region {
    /// What a peer needs for [`Endpoint::open`].
    pub fn key(&self) -> &[u8] {
        &self.key
    }

    fn access(&self, offset: usize, len: usize, copy: impl FnOnce() -> bool) -> Result<(), Error> {
        let region = self.range.len();
        let fits = self.driver.core.act(|_| copy());
        fits.then_some(()).ok_or_else(|| {
            Error::of(Cause::OutOfBounds {
                offset,
                len,
                region,
            })
        })
    }

    /// Copies bytes out. Those that a peer is changing meanwhile may be old or new, but an aligned
    /// word that is put and read as a whole is never torn.
    pub fn read(&self, offset: usize, into: &mut [u8]) -> Result<(), Error> {
        self.access(offset, into.len(), || self.range.get(offset, into.into()))
    }

    /// Copies bytes in. For atomics, the worker opens its own region through its own endpoint.
    pub fn write(&self, offset: usize, from: &[u8]) -> Result<(), Error> {
        self.access(offset, from.len(), || self.range.write(offset, from))
    }
}

/// A peer's [`Region`].
///
/// Unless it [is mapped](Self::is_mapped) or reached by RDMA, accesses are served only while its owner
/// makes progress. They keep no order, unless [`Worker::flush`] is done between them.
pub struct RemoteRegion {
    driver: Arc<Driver>,
    region: worker::RemoteRegion,
}

impl Endpoint {
    /// Opens one of the peer's regions, by a key that came in a message or any other way.
    pub fn open(&self, key: &[u8]) -> Result<RemoteRegion, Error> {
        let (owner, key) = (key.split_first_chunk())
            .and_then(|(owner, key)| Some((owner, RegionKey::read_from_bytes(key).ok()?)))
            .ok_or_else(|| Error::of(Cause::BadKey))?;
        if u64::from_le_bytes(*owner) != self.name {
            return Err(Error::invalid("the key is that of another worker's region"));
        }
        Ok(RemoteRegion {
            driver: self.driver.clone(),
            region: worker::RemoteRegion::open(&self.driver.scope, self.peer, &key),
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
    /// [`Worker::flush`] tells when they are in place, or that they were refused.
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

impl fmt::Debug for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Region")
            .field("size", &self.range.len())
            .finish()
    }
}

impl fmt::Debug for RemoteRegion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RemoteRegion")
            .field("size", &self.size())
            .finish()
    }
}
