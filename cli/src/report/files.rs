//! Reading one job's files, one at a time.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rucx_record::report::{Process, Rank, file_name, rank_in_file_name};

use super::error::Error;
use super::fold::Fold;
use super::job::Job;
use super::problems::{Fault, Problems};

/// Holds the first record, unless the rank may run on many hundreds of processors.
const FIRST_BYTES: u64 = 4096;

pub struct Files {
    pub directory: PathBuf,
    /// In order.
    ranks: Vec<u32>,
}

pub fn list(directory: &Path) -> io::Result<Files> {
    let mut ranks = Vec::new();
    for entry in fs::read_dir(directory)? {
        let name = entry?.file_name();
        let rank = name.to_str().and_then(rank_in_file_name);
        ranks.extend(rank.filter(|&rank| name == *file_name(rank)));
    }
    ranks.sort_unstable();
    let directory = directory.into();
    Ok(Files { directory, ranks })
}

impl Files {
    pub fn is_empty(&self) -> bool {
        self.ranks.is_empty()
    }

    fn path(&self, rank: u32) -> PathBuf {
        self.directory.join(file_name(rank))
    }

    fn process(&self, rank: u32) -> Option<Process> {
        // Opening a pipe would block.
        let path = Some(self.path(rank)).filter(|path| path.is_file())?;
        let start = Rank::read_from(File::open(&path).ok()?.take(FIRST_BYTES));
        Some(start.or_else(|_| Rank::read(&path)).ok()?.process)
    }

    /// The middle one of the first ranks' starts, which one stray file does not move.
    pub fn started(&self) -> Option<u64> {
        let processes = self.ranks.iter().filter_map(|&rank| self.process(rank));
        let mut starts: Vec<_> = processes.take(3).map(|process| process.started).collect();
        starts.sort_unstable();
        starts.get(starts.len() / 2).copied()
    }

    pub fn is_spawned(&self) -> bool {
        let first = self.ranks.iter().find_map(|&rank| self.process(rank));
        first.is_some_and(|process| process.is_spawned)
    }

    /// The name and size of the job that most files belong to, and its ranks' hosts.
    fn identify(&self) -> ((String, u32), HashMap<u32, String>) {
        let mut jobs: BTreeMap<_, (u64, HashMap<_, _>)> = BTreeMap::new();
        for &rank in &self.ranks {
            if let Some(process) = self.process(rank).filter(|process| process.rank == rank) {
                let (started, hosts) = jobs.entry((process.job, process.ranks)).or_default();
                *started = process.started;
                hosts.insert(rank, process.host);
            }
        }
        (jobs.into_iter())
            .max_by_key(|(_, (started, hosts))| (hosts.len(), *started))
            .map(|(job, (_, hosts))| (job, hosts))
            .unwrap_or_default()
    }

    pub fn read(&self) -> Result<(Job, Problems), Error> {
        let ((name, size), hosts) = self.identify();
        let mut fold = Fold::new(name.clone(), size, &hosts);
        let mut problems = Problems::default();
        problems.add_missing(&self.ranks, size);
        for &rank in &self.ranks {
            match Rank::read(&self.path(rank)) {
                Err(cause) => problems.add_unreadable(rank, &cause),
                Ok(file) if file.process.rank != rank => {
                    let cause = format!("holds the records of rank {}", file.process.rank);
                    problems.add(Fault::Misnamed, (rank, rank), cause);
                }
                Ok(file) if file.process.job != name || file.process.ranks != size => {
                    problems.add(Fault::OtherJob, (rank, rank), "belongs to another job");
                }
                Ok(file) => {
                    if let Some(damage) = file.damage {
                        problems.add_damage(rank, damage);
                    }
                    fold.add(file);
                }
            }
        }
        let job = fold.finish();
        if job.ranks.is_empty() {
            let causes = problems.texts().join("; ");
            return Err(Error::NoUsableFile(self.directory.clone(), causes));
        }
        Ok((job, problems))
    }
}
