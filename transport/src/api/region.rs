//! Memory that peers can put to, get from and update atomically.
//!
//! Within one mapping, every access is made with the engine locked. So the threads of a process never
//! race on a byte, and no reference to the memory exists, which peers may change at any time.

use std::fmt;
use std::sync::Arc;

use super::buffer::Loan;
use super::driver::Driver;
use super::{Endpoint, Error, Request, Worker};
use crate::datatype::BlockMut;
use crate::memory::{self, AtomicOp, FdServer, MappedRange, RegionKey, SharedMemory, Width};
use crate::types::completion::{Started, Status, Token};
use crate::types::error::Error as Cause;

/// `u32` or `u64`.
pub trait Word: sealed::Word {}
impl Word for u32 {}
impl Word for u64 {}

mod sealed {
    /// Every pattern of its bytes is a value.
    pub trait Word: Copy + Default + Into<u64> + Send + 'static {}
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

fn bytes_of<W: Word>(word: &mut W) -> &mut [u8] {
    // SAFETY: a word has no padding, and any bytes make one.
    unsafe { std::slice::from_raw_parts_mut(std::ptr::from_mut(word).cast(), size_of::<W>()) }
}

/// Memory that every peer with its [key](Self::key) can read and write. Once it is dropped, accesses
/// by frames are refused, and those of a peer that has mapped it go nowhere. One by RDMA costs its
/// peer the verbs lanes to this worker for a while, so peers should be done first.
pub struct Region {
    driver: Arc<Driver>,
    /// Present until the drop.
    registration: Option<memory::Region>,
    key: Vec<u8>,
    /// It lies in `_memory`.
    window: MappedRange,
    _handout: Option<FdServer>,
    _memory: SharedMemory,
}

impl Worker {
    /// Makes a region of `len` zero bytes, which start at a page. A page takes memory once it is
    /// touched, or at once where there is a verbs adapter. Each region has a sleeping thread, which
    /// hands it to the peers on this host.
    pub fn register(&self, len: usize) -> Result<Region, Error> {
        self.0.check_open()?;
        if len == 0 {
            return Err(Error::invalid("a region needs at least one byte"));
        }
        let core = &self.0.core;
        let memory = SharedMemory::create("rucx-region", len)
            .map_err(|cause| Error::of(Cause::system("make a region", cause)))?;
        let handout = core.maps_regions().then(|| FdServer::new(&memory));
        let handout = handout.transpose().map_err(Error::of)?;
        // SAFETY: the region keeps the memory, and takes the window from the engine before dropping it.
        let window = unsafe { memory.window() };
        let mut registration = core.register(window);
        core.expose(&mut registration, true, 1);
        let key = registration.key(handout.as_ref()).encode();
        Ok(Region {
            driver: self.0.clone(),
            registration: Some(registration),
            key: [&core.name().to_le_bytes()[..], &key].concat(),
            window,
            _handout: handout,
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
        let region = self.window.len();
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
        self.access(offset, into.len(), || self.window.get(offset, into.into()))
    }

    /// Copies bytes in. For atomics, the worker opens its own region through its own endpoint.
    pub fn write(&self, offset: usize, from: &[u8]) -> Result<(), Error> {
        self.access(offset, from.len(), || self.window.write(offset, from))
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if let Some(registration) = self.registration.take() {
            self.driver.core.deregister(registration);
        }
    }
}

/// A peer's [`Region`].
///
/// Unless it [is mapped](Self::is_mapped) or reached by RDMA, accesses are served only while its owner
/// makes progress. They keep no order, unless [`Worker::flush`] is done between them.
pub struct RemoteRegion {
    driver: Arc<Driver>,
    region: memory::RemoteRegion,
}

impl Endpoint {
    /// Opens one of the peer's regions, by a key that came in a message or any other way.
    pub fn open(&self, key: &[u8]) -> Result<RemoteRegion, Error> {
        let (owner, key) = key
            .split_first_chunk()
            .ok_or(Cause::BadKey)
            .map_err(Error::of)?;
        let key = RegionKey::decode(key).map_err(Error::of)?;
        if u64::from_le_bytes(*owner) != self.name {
            return Err(Error::invalid("the key is that of another worker's region"));
        }
        Ok(RemoteRegion {
            driver: self.driver.clone(),
            region: self.driver.core.open_region_apart(self.peer, &key),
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
        let (core, from) = (
            &self.driver.core,
            loan.block().expect("a slice has no datatype"),
        );
        self.access(from.len(), || {
            core.put(&self.region, offset, from, Some(token))
        })
    }

    fn get_loan(&self, offset: usize, loan: Loan<BlockMut>, token: Token) -> Option<Status> {
        let (core, into) = (
            &self.driver.core,
            loan.block().expect("a slice has no datatype"),
        );
        self.access(into.len(), || {
            core.get(&self.region, offset, into, Some(token))
        })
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
        let core = &self.driver.core;
        self.access(atomic.width as usize, || {
            core.atomic(&self.region, offset, atomic, loan.block(), Some(token))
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

    /// The same as a request.
    pub fn start_put<B: AsRef<[u8]> + Send + 'static>(&self, offset: usize, data: B) -> Request<B> {
        (self.driver).start_from(data, |loan, token| self.put_loan(offset, loan, token))
    }

    /// Fills `buffer` with the bytes at `offset`.
    pub fn get(&self, offset: usize, buffer: &mut [u8]) -> Result<(), Error> {
        (self
            .driver
            .run_into(buffer, |loan, token| self.get_loan(offset, loan, token)))
        .map(drop)
    }

    /// The same as a request.
    pub fn start_get<B: AsMut<[u8]> + Send + 'static>(
        &self,
        offset: usize,
        buffer: B,
    ) -> Request<B> {
        (self.driver).start_into(buffer, None, |loan, token| {
            self.get_loan(offset, loan, token)
        })
    }

    /// Changes the word at `offset`, and returns what it held before.
    pub fn atomic<W: Word>(&self, offset: usize, atomic: Atomic<W>) -> Result<W, Error> {
        let (mut previous, atomic) = (W::default(), atomic.for_engine());
        (self.driver).run_into(bytes_of(&mut previous), |loan, token| {
            self.apply(offset, atomic, loan, token)
        })?;
        Ok(previous)
    }

    /// The same as a request, whose buffer is the word's previous value.
    pub fn start_atomic<W: Word>(&self, offset: usize, atomic: Atomic<W>) -> Request<W> {
        self.driver.start(W::default(), None, |previous, token| {
            // SAFETY: the request keeps the word untouched until the operation has ended.
            let loan = unsafe { Loan::of_sink(bytes_of(previous)) };
            self.apply(offset, atomic.for_engine(), loan, token)
        })
    }
}

impl fmt::Debug for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Region")
            .field("size", &self.window.len())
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
