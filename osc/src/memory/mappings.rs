//! Peers' files, each mapped once for as long as some window uses it.

use std::collections::BTreeMap;
use std::io;
use std::ptr::NonNull;
use std::sync::{Arc, Weak};

use memmap2::{MmapOptions, MmapRaw};
use parking_lot::Mutex;
use rucx::raw::window::FilePlace;
use rustix::mm::{MapFlags, ProtFlags, mmap};
use rustix::param::page_size;
use zerocopy::IntoBytes;

/// By the bytes of their keys.
static FILES: Mutex<BTreeMap<Box<[u8]>, Weak<MmapRaw>>> = Mutex::new(BTreeMap::new());

/// Some bytes of a peer's.
pub struct Mapping {
    base: NonNull<u8>,
    file: Arc<MmapRaw>,
}

impl Mapping {
    /// Maps `len` bytes at `place`. It needs no call from their owner.
    pub fn of(place: &FilePlace, len: usize) -> io::Result<Self> {
        if !place.file.is_some() {
            return Err(io::ErrorKind::NotFound.into());
        }
        let known = FILES
            .lock()
            .get(place.file.as_bytes())
            .and_then(Weak::upgrade);
        let file = known.map_or_else(|| map(place), Ok)?;
        let offset = place.offset.get() as usize;
        if offset > file.len() || len > file.len() - offset {
            return Err(io::Error::other("the bytes lie outside their file"));
        }
        let base = NonNull::new(file.as_mut_ptr().wrapping_add(offset)).expect("it is mapped");
        Ok(Self { base, file })
    }

    /// As [`Mapping::of`], at a multiple of `alignment`, which is whole pages, as is the place's offset.
    pub fn aligned(place: &FilePlace, len: usize, alignment: usize) -> io::Result<Self> {
        if alignment == page_size() || len == 0 {
            return Self::of(place, len);
        }
        let (file, room) = (
            place
                .file
                .claim((place.offset.get() as usize).saturating_add(len))?,
            MmapOptions::new()
                .len(len + alignment)
                .no_reserve_swap()
                .map_anon()?,
        );
        let room = MmapRaw::from(room);
        let base = room
            .as_mut_ptr()
            .map_addr(|address| address.next_multiple_of(alignment));
        // SAFETY: that replaces a part of the room, which nobody has used and which is unmapped as a whole.
        unsafe {
            mmap(
                base.cast(),
                len,
                ProtFlags::READ | ProtFlags::WRITE,
                MapFlags::SHARED | MapFlags::FIXED,
                file,
                place.offset.get(),
            )?
        };
        Ok(Self {
            base: NonNull::new(base).expect("it is mapped"),
            file: Arc::new(room),
        })
    }

    pub fn base(&self) -> NonNull<u8> {
        self.base
    }

    pub fn shares_file(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.file, &other.file)
    }
}

fn map(place: &FilePlace) -> io::Result<Arc<MmapRaw>> {
    let len = place.file_len.get() as usize;
    let file = Arc::new(
        MmapOptions::new()
            .len(len)
            .map_raw(&place.file.claim(len)?)?,
    );
    let mut files = FILES.lock();
    files.retain(|_, other| other.strong_count() > 0);
    files.insert(place.file.as_bytes().into(), Arc::downgrade(&file));
    Ok(file)
}
