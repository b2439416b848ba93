//! Reading a rank's file, as far as it is whole.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use zerocopy::{FromBytes, IntoBytes};

use super::format::{CHUNK, FORMAT_VERSION, HEADER, MAGIC, Subject, WORD};
use super::model::*;

/// Why a file gives nothing. Each message follows the file's name.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("cannot be read: {0}")]
    Io(#[from] io::Error),
    #[error("is not a file of a rucx report")]
    Foreign,
    #[error("has format version {0}, and this rucx reads {FORMAT_VERSION}; use a newer rucx")]
    Newer(u64),
    #[error("is cut off before its first record")]
    Empty,
}

/// Why a file gives only a part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("is cut off after {found} of {whole} bytes")]
    Cut { found: u64, whole: u64 },
    #[error("is damaged at byte {0}")]
    Garbled(u64),
}

/// All that one rank has recorded. A subject may occur more than once, and its counters then add up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rank {
    pub process: Process,
    pub times: Times,
    /// By [class](size_class).
    pub sizes: Vec<Tally>,
    pub backlog: Backlog,
    pub traffic: Vec<(Traffic, Tally)>,
    pub peers: Vec<(Peer, Tally)>,
    pub lanes: Vec<(Lane, Flow)>,
    pub awaited: Vec<(Awaited, Span)>,
    pub call_sites: Vec<(CallSite, Span)>,
    pub collectives: Vec<(Collective, Calls)>,
    pub adapters: Vec<Adapter>,
    pub events: Vec<Event>,
    pub damage: Option<Damage>,
}

/// An earlier release may have written fewer counters, and a later one more.
fn counters<T: FromBytes + IntoBytes>(bytes: &[u8]) -> T {
    let mut counters = T::new_zeroed();
    let len = bytes.len().min(size_of::<T>());
    counters.as_mut_bytes()[..len].copy_from_slice(&bytes[..len]);
    counters
}

fn next_chunk(file: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut chunk = Vec::with_capacity(CHUNK);
    file.take(CHUNK as u64).read_to_end(&mut chunk)?;
    Ok(chunk)
}

/// The file's whole length.
fn check_header(chunk: &[u8]) -> Result<u64, Unreadable> {
    // A rank that was killed while it made the file leaves zeros.
    if MAGIC.starts_with(&chunk[..chunk.len().min(WORD)]) || chunk.iter().all(|&byte| byte == 0) {
        return match <[u64; 3]>::read_from_prefix(chunk) {
            Ok(([_, FORMAT_VERSION, whole], _)) => Ok(whole),
            Ok(([_, 0, _], _)) | Err(_) => Err(Unreadable::Empty),
            Ok(([_, version, _], _)) => Err(Unreadable::Newer(version)),
        };
    }
    Err(Unreadable::Foreign)
}

impl Rank {
    pub fn read(path: &Path) -> Result<Self, Unreadable> {
        // Opening a pipe would block.
        match path.metadata()?.is_file() {
            true => Self::read_from(File::open(path)?),
            false => Err(Unreadable::Foreign),
        }
    }

    pub fn read_from(mut file: impl Read) -> Result<Self, Unreadable> {
        let mut chunk = next_chunk(&mut file)?;
        let whole = check_header(&chunk)?;
        let (mut rank, mut found) = (Self::default(), 0);
        rank.sizes.resize(SIZE_CLASSES, Tally::default());
        while !chunk.is_empty() && found < whole {
            let start = if found == 0 { HEADER } else { 0 };
            if let Err(left) = rank.add_records(&chunk[start..]) {
                let at = found + (chunk.len() - left) as u64;
                rank.damage.get_or_insert(Damage::Garbled(at));
            }
            found += chunk.len() as u64;
            chunk = next_chunk(&mut file)?;
        }
        if found < whole {
            rank.damage = Some(Damage::Cut { found, whole });
        }
        match (rank.process.rank < rank.process.ranks, rank.damage) {
            (true, _) => Ok(rank),
            (false, Some(Damage::Garbled(_))) => Err(Unreadable::Foreign),
            (false, _) => Err(Unreadable::Empty),
        }
    }

    /// The error is the number of bytes from the first that makes no sense.
    fn add_records(&mut self, mut bytes: &[u8]) -> Result<(), usize> {
        while let Ok(([text @ 1..=u32::MAX, counted], rest)) = <[u32; 2]>::read_from_prefix(bytes) {
            let (text, left) = (text as usize, bytes.len());
            let (json, rest) = (rest.split_at_checked(text.next_multiple_of(WORD))).ok_or(left)?;
            let (counters, rest) = rest.split_at_checked(counted as usize).ok_or(left)?;
            match serde_json::from_slice(&json[..text]) {
                Ok(subject) => self.add(subject, counters),
                // It is a later release's.
                Err(error) if error.is_data() => {}
                Err(_) => return Err(left),
            }
            bytes = rest;
        }
        Ok(())
    }

    fn add(&mut self, subject: Subject, bytes: &[u8]) {
        match subject {
            Subject::Process(process) => (self.process, self.times) = (process, counters(bytes)),
            Subject::Sizes => self.sizes = counters::<[_; SIZE_CLASSES]>(bytes).into(),
            Subject::Backlog => self.backlog = counters(bytes),
            Subject::Traffic(traffic) => self.traffic.push((traffic, counters(bytes))),
            Subject::Peer(peer) => self.peers.push((peer, counters(bytes))),
            Subject::Lane(lane) => self.lanes.push((lane, counters(bytes))),
            Subject::Awaited(awaited) => self.awaited.push((awaited, counters(bytes))),
            Subject::CallSite(site) => self.call_sites.push((site, counters(bytes))),
            Subject::Collective(name) => self.collectives.push((name, counters(bytes))),
            Subject::Adapter(adapter) => self.adapters.push(adapter),
            Subject::Event(event) => self.events.push(event),
        }
    }
}
