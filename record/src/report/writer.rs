//! Adding records to a rank's file.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Release};

use memmap2::MmapOptions;
use rustix::process::{Resource, getrlimit};
use zerocopy::{FromBytes, IntoBytes, KnownLayout};

use super::format::{CHUNK, FORMAT_VERSION, HEADER, MAGIC, Subject, WORD};
use super::model::*;

/// The counters that it hands out stay mapped for as long as the process lives.
pub struct Writer {
    file: File,
    length: &'static AtomicU64,
    chunks: usize,
    /// The rest of the last chunk.
    room: &'static mut [u8],
}

type Added<T> = io::Result<&'static T>;

fn view<T: FromBytes + IntoBytes + KnownLayout>(bytes: &'static mut [u8]) -> &'static T {
    T::mut_from_bytes(bytes).unwrap_or_else(|_| unreachable!("it has the size, and whole words"))
}

fn map_chunk(file: &File, index: usize) -> io::Result<&'static mut [u8]> {
    let start = (index * CHUNK) as u64;
    // Writing past that limit would raise a signal.
    if (getrlimit(Resource::Fsize).current).is_some_and(|limit| limit < start + CHUNK as u64) {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    // So would a store to a page for which the disk has no room.
    file.write_all_at(&vec![0; CHUNK], start)?;
    // A file server tells of a full quota only now.
    file.sync_data()?;
    // SAFETY: this process has made the file, and only it writes there.
    let map = unsafe { MmapOptions::new().offset(start).len(CHUNK).map_mut(file) }?;
    Ok(&mut Box::leak(Box::new(map))[..])
}

impl Writer {
    /// Fails with `AlreadyExists` rather than overwrite a file.
    pub fn create(path: &Path) -> io::Result<File> {
        File::create_new(path)
    }

    /// `file` is from [`Writer::create`].
    pub fn new(file: File, process: Process) -> io::Result<(Self, &'static Times<AtomicU64>)> {
        let (header, room) = map_chunk(&file, 0)?.split_at_mut(HEADER);
        let (fixed, length) = header.split_at_mut(2 * WORD);
        fixed.copy_from_slice(&[MAGIC, FORMAT_VERSION.to_le_bytes()].concat());
        let mut writer = Self {
            file,
            length: view(length),
            chunks: 1,
            room,
        };
        writer.length.store(CHUNK as u64, Release);
        let times = writer.add(Subject::Process(process))?;
        Ok((writer, times))
    }

    fn add<T: FromBytes + IntoBytes + KnownLayout>(&mut self, subject: Subject) -> Added<T> {
        let json = serde_json::to_vec(&subject)?;
        let padded = json.len().next_multiple_of(WORD);
        let len = WORD + padded + size_of::<T>();
        if len > CHUNK {
            return Err(io::Error::other("a name is too long for a record"));
        }
        if len > self.room.len() {
            self.room = map_chunk(&self.file, self.chunks)?;
            self.chunks += 1;
            self.length.store((self.chunks * CHUNK) as u64, Release);
        }
        let record = (self.room.split_off_mut(..len)).expect("it has room");
        let (lengths, rest) = record.split_at_mut(WORD);
        let (text, counters) = rest.split_at_mut(padded);
        text[..json.len()].copy_from_slice(&json);
        // Whoever reads these lengths also finds the subject.
        view::<AtomicU64>(lengths).store((size_of::<T>() << 32 | json.len()) as u64, Release);
        Ok(view(counters))
    }

    pub fn sizes(&mut self) -> Added<[Tally<AtomicU64>; SIZE_CLASSES]> {
        self.add(Subject::Sizes)
    }

    pub fn backlog(&mut self) -> Added<Backlog<AtomicU64>> {
        self.add(Subject::Backlog)
    }

    pub fn traffic(&mut self, traffic: Traffic) -> Added<Tally<AtomicU64>> {
        self.add(Subject::Traffic(traffic))
    }

    pub fn peer(&mut self, peer: Peer) -> Added<Tally<AtomicU64>> {
        self.add(Subject::Peer(peer))
    }

    pub fn lane(&mut self, lane: Lane) -> Added<Flow<AtomicU64>> {
        self.add(Subject::Lane(lane))
    }

    pub fn awaited(&mut self, awaited: Awaited) -> Added<Span<AtomicU64>> {
        self.add(Subject::Awaited(awaited))
    }

    pub fn call_site(&mut self, site: CallSite) -> Added<Span<AtomicU64>> {
        self.add(Subject::CallSite(site))
    }

    pub fn collective(&mut self, collective: Collective) -> Added<Calls<AtomicU64>> {
        self.add(Subject::Collective(collective))
    }

    pub fn adapter(&mut self, adapter: Adapter) -> Added<()> {
        self.add(Subject::Adapter(adapter))
    }

    pub fn event(&mut self, event: Event) -> Added<()> {
        self.add(Subject::Event(event))
    }
}
