//! Memory that peers can put to, get from and update atomically.
//!
//! Within one mapping, every access is made with the engine locked. So the threads of a process never
//! race on a byte, and no reference to the memory exists, which peers may change at any time.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::driver::Driver;
use super::{Error, Worker};
use crate::memory::{MappedRange, RegionKey, SharedFd, SharedMemory};
use crate::sys::random;
use crate::types::error::Error as Cause;
use crate::types::slab::SlabKey;
use crate::worker;

/// The owner in a [`SharedKey`].
pub(super) const ANY_OWNER: u64 = 0;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Key {
    /// A worker's name.
    pub owner: U64,
    pub region: RegionKey,
}

/// A key that is made before its regions. Each worker of a pool can [register](Worker::register_under) one under
/// it, and a peer then opens that of whichever worker it is connected to.
#[derive(Clone)]
pub struct SharedKey(Key);

fn check_len(len: usize) -> Result<(), Error> {
    match len {
        0 => Err(Error::invalid("a region needs at least one byte")),
        _ => Ok(()),
    }
}

impl SharedKey {
    /// A new key for regions of `len` bytes.
    pub fn new(len: usize) -> Result<Self, Error> {
        check_len(len)?;
        let id = SlabKey::foreign(u64::from_ne_bytes(random().map_err(Error::of)?));
        Ok(Self(Key {
            owner: ANY_OWNER.into(),
            region: RegionKey::new(id, len, None, Default::default()),
        }))
    }

    /// What a peer needs for [`Endpoint::open`](crate::Endpoint::open).
    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

/// Memory that every peer with its [key](Self::key) can read and write: the worker's own, or the program's
/// buffer `B`. Once it is dropped, accesses
/// by frames are refused, and those of a peer that has mapped it go nowhere. One by RDMA costs its
/// peer the verbs lanes to this worker for a while, so peers should be done first.
pub struct Region<B = ()> {
    /// It goes first, so that the engine has let go of the memory when that does.
    registration: worker::Region,
    driver: Arc<Driver>,
    key: Key,
    /// It lies in `_mapping` or in `buffer`.
    range: MappedRange,
    is_writable: bool,
    _mapping: Option<(Option<SharedFd>, SharedMemory)>,
    /// Never cloned or locked. Moving a box would end the engine's loan of bytes that lie in it.
    buffer: Arc<Mutex<B>>,
}

type Lent<B> = (Arc<Mutex<B>>, MappedRange);

/// # Safety
/// The buffer must be neither used nor dropped while the engine has the range.
unsafe fn lend<B: AsMut<[u8]>>(buffer: B) -> Result<Lent<B>, Error> {
    // SAFETY: as the caller promises.
    unsafe { lend_with(buffer, |buffer| buffer.as_mut()) }
}

/// # Safety
/// As for [`lend`], and the range must be used only as the pointer from `bytes` may.
unsafe fn lend_with<B>(buffer: B, bytes: fn(&mut B) -> *mut [u8]) -> Result<Lent<B>, Error> {
    let mut buffer = Arc::new(Mutex::new(buffer));
    let bytes = bytes(Arc::get_mut(&mut buffer).expect("it is new").get_mut());
    check_len(bytes.len())?;
    // SAFETY: as the caller promises.
    Ok((buffer, unsafe {
        MappedRange::new(bytes.cast(), bytes.len())
    }))
}

impl Worker {
    /// Makes a region of `len` zero bytes, which start at a page. A page takes memory once it is
    /// touched, or at once where there is a verbs adapter. While a worker has regions, one sleeping
    /// thread hands them to the peers on this host.
    pub fn register(&self, len: usize) -> Result<Region, Error> {
        self.0.check_open()?;
        check_len(len)?;
        let core = &self.0.core;
        let memory = SharedMemory::create("rucx-region", len)
            .map_err(|cause| Error::of(Cause::system("make a region", cause)))?;
        let file = core.maps_regions().then(|| core.share(&memory));
        let file = file.transpose().map_err(Error::of)?;
        // SAFETY: the region keeps the memory, and takes the range from the engine before dropping it.
        let range = unsafe { memory.range() };
        Ok(self.pinned_region(range, Some((file, memory)), Arc::default()))
    }

    /// Makes a region of the program's own memory, which [`Region::into_inner`] gives back. No peer can map it, so
    /// without RDMA its accesses are served only while this worker makes progress. It takes no descriptor or thread.
    pub fn register_buffer<B: AsMut<[u8]> + Send + 'static>(
        &self,
        buffer: B,
    ) -> Result<Region<B>, Error> {
        self.0.check_open()?;
        // SAFETY: the region takes the range from the engine before it lets go of the buffer.
        let (buffer, range) = unsafe { lend(buffer) }?;
        Ok(self.pinned_region(range, None, buffer))
    }

    /// As [`register_buffer`](Self::register_buffer), under a key of that length. RDMA does not reach it.
    pub fn register_under<B: AsMut<[u8]> + Send + 'static>(
        &self,
        key: &SharedKey,
        buffer: B,
    ) -> Result<Region<B>, Error> {
        // SAFETY: as in `register_buffer`.
        self.region_under(key, unsafe { lend(buffer) }?, true)
    }

    /// As [`register_under`](Self::register_under), for bytes that peers may only get, such as a mapped file's.
    pub fn register_read_only<B: AsRef<[u8]> + Send + 'static>(
        &self,
        key: &SharedKey,
        buffer: B,
    ) -> Result<Region<B>, Error> {
        // SAFETY: as in `register_buffer`, and nothing writes to a region that is not writable.
        let lent = unsafe {
            lend_with(buffer, |buffer| {
                std::ptr::from_ref(buffer.as_ref()).cast_mut()
            })
        }?;
        self.region_under(key, lent, false)
    }

    fn region_under<B>(
        &self,
        &SharedKey(key): &SharedKey,
        (buffer, range): Lent<B>,
        is_writable: bool,
    ) -> Result<Region<B>, Error> {
        self.0.check_open()?;
        if range.len() != key.region.len() {
            let lens = (range.len(), key.region.len());
            return Err(Error::invalid(format!(
                "the buffer has {} bytes, and the key is for {}",
                lens.0, lens.1
            )));
        }
        let registration =
            worker::Region::register_under(&self.0.core, &key.region, range, is_writable);
        Ok(Region {
            registration: registration
                .ok_or_else(|| Error::invalid("the worker has a region under that key already"))?,
            driver: self.0.clone(),
            key,
            range,
            is_writable,
            _mapping: None,
            buffer,
        })
    }

    fn pinned_region<B>(
        &self,
        range: MappedRange,
        mapping: Option<(Option<SharedFd>, SharedMemory)>,
        buffer: Arc<Mutex<B>>,
    ) -> Region<B> {
        let mut registration = worker::Region::register(&self.0.core, range);
        registration.pin(mapping.is_some(), 1);
        let key = Key {
            owner: self.0.core.name().into(),
            region: registration.key(mapping.as_ref().and_then(|(file, _)| file.as_ref())),
        };
        Region {
            registration,
            driver: self.0.clone(),
            key,
            range,
            is_writable: true,
            _mapping: mapping,
            buffer,
        }
    }
}

impl<B> Region<B> {
    /// What a peer needs for [`Endpoint::open`](crate::Endpoint::open).
    pub fn key(&self) -> &[u8] {
        self.key.as_bytes()
    }

    /// Ends the peers' access, and gives the buffer back.
    pub fn into_inner(self) -> B {
        drop(self.registration);
        Arc::into_inner(self.buffer)
            .expect("it is never cloned")
            .into_inner()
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
        if !self.is_writable {
            return Err(Error::invalid("the region is read-only"));
        }
        self.access(offset, from.len(), || self.range.write(offset, from))
    }
}

impl<B> fmt::Debug for Region<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Region")
            .field("size", &self.range.len())
            .finish()
    }
}

impl fmt::Debug for SharedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedKey")
            .field("size", &self.0.region.len())
            .finish()
    }
}
