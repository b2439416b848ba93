//! The rank's end.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use memmap2::{MmapOptions, MmapRaw};

use super::format::{FILE_LEN, HEADER, SLOT, SLOTS};
use super::model::{Answer, Identity};

const WORD: usize = size_of::<u64>();

pub struct Responder {
    map: MmapRaw,
    /// The last question, and how many threads have answered it.
    answered: Mutex<(u64, usize)>,
}

impl Responder {
    /// `file` has [`FILE_LEN`] zeros, is sealed against shrinking, and must stay open to be found.
    pub fn new(file: impl AsFd, identity: &Identity) -> io::Result<Self> {
        let responder = Self {
            map: (MmapOptions::new().len(FILE_LEN)).map_raw(file.as_fd().as_raw_fd())?,
            answered: Mutex::default(),
        };
        responder.fill(0, &serde_json::to_vec(identity)?);
        Ok(responder)
    }

    #[inline(always)]
    fn slot(&self, index: usize) -> &[AtomicU64; SLOT / WORD] {
        assert!(index < SLOTS);
        // SAFETY: the mapping has that many aligned slots, and atomics allow for the command's writes.
        unsafe { &*self.map.as_ptr().add(index * SLOT).cast() }
    }

    fn fill(&self, index: usize, json: &[u8]) {
        let (header, words) = self.slot(index).split_at(HEADER / WORD);
        for (word, bytes) in words.iter().zip(json.chunks(WORD)) {
            let mut padded = [0; WORD];
            padded[..bytes.len()].copy_from_slice(bytes);
            word.store(u64::from_ne_bytes(padded), Relaxed);
        }
        header[1].store(json.len() as u64, Release);
    }

    /// Each is higher than the last. It is 0 while nobody asks.
    #[inline(always)]
    pub fn question(&self) -> u64 {
        self.slot(0)[0].load(Relaxed)
    }

    /// Only the first few threads are heard.
    pub fn answer(&self, question: u64, mut answer: Answer) {
        let json = loop {
            let json = serde_json::to_vec(&answer).expect("it has no maps");
            if json.len() <= SLOT - HEADER {
                break json;
            }
            // With fewer needs a cycle may be missed, but none is made up.
            let lines: usize = answer.lines.iter().map(String::len).sum();
            match lines > json.len() / 2 || answer.needs.is_empty() {
                true if answer.lines.pop().is_none() => return,
                true => {}
                false => answer.needs.truncate(answer.needs.len() / 2),
            }
        };
        let mut answered = self.answered.lock().expect("a panic aborts");
        let index = if answered.0 == question {
            answered.1 + 1
        } else {
            1
        };
        *answered = (question, index);
        if index < SLOTS {
            self.fill(index, &json);
            // Whoever reads this question also finds the answer.
            self.slot(index)[0].store(question, Release);
        }
    }
}
