//! The command's end.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::de::DeserializeOwned;
use zerocopy::FromBytes;

use super::format::{HEADER, SLOT, SLOTS};
use super::model::{Answer, Identity};

#[derive(Debug, thiserror::Error)]
pub enum Unanswerable {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is still starting, or runs another release of rucx")]
    Foreign,
}

pub struct Asker(File);

impl Asker {
    /// `path` is the rank's descriptor under `/proc`.
    pub fn open(path: &Path) -> io::Result<Self> {
        File::options().read(true).write(true).open(path).map(Self)
    }

    /// The first word, and the length.
    fn header(&self, slot: usize) -> io::Result<[u64; 2]> {
        let mut bytes = [0; HEADER];
        self.0.read_exact_at(&mut bytes, (slot * SLOT) as u64)?;
        Ok(FromBytes::read_from_bytes(&bytes).expect("it has that size"))
    }

    fn content<T: DeserializeOwned>(&self, slot: usize) -> Result<T, Unanswerable> {
        let [_, len] = self.header(slot)?;
        let mut json = vec![0; (len as usize).min(SLOT - HEADER)];
        (self.0).read_exact_at(&mut json, (slot * SLOT + HEADER) as u64)?;
        serde_json::from_slice(&json).map_err(|_| Unanswerable::Foreign)
    }

    pub fn identity(&self) -> Result<Identity, Unanswerable> {
        self.content(0)
    }

    /// `question` is the time by a clock that all askers share, so the answers to a later one serve too.
    pub fn ask(&self, question: u64) -> io::Result<()> {
        self.0.write_all_at(&question.to_ne_bytes(), 0)
    }

    /// Those that have come so far.
    pub fn answers(&self, question: u64) -> Result<Vec<Answer>, Unanswerable> {
        let mut answers = Vec::new();
        for slot in 1..SLOTS {
            if self.header(slot)?[0] < question {
                break;
            }
            answers.push(self.content(slot)?);
        }
        Ok(answers)
    }

    /// Spares the rank its looks at the question, unless that is another asker's by now.
    pub fn withdraw(&self, question: u64) -> io::Result<()> {
        match self.header(0)?[0] == question {
            true => self.ask(0),
            false => Ok(()),
        }
    }
}
