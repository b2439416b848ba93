//! This rank's answers to `rucx stall`.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io;

use rucx::raw::SharedFile;
use rucx_ompi::{launcher, process};
use rucx_record::stall::{Answer, FILE_LEN, FILE_NAME, Identity, Responder};

use super::stall::{Need, Stall};
use crate::mpi::Directory;

pub struct Answers {
    responder: Responder,
    _file: SharedFile,
}

impl Answers {
    pub fn new() -> io::Result<Self> {
        let file = SharedFile::create(FILE_NAME, FILE_LEN)?;
        file.reserve(0..FILE_LEN)?;
        let identity = Identity {
            job: launcher::job_name(),
            rank: process::rank_of(process::name()),
            ranks: launcher::job_size() as u32,
            host: process::host_name(),
        };
        Ok(Self {
            responder: Responder::new(&file, &identity)?,
            _file: file,
        })
    }

    #[inline(always)]
    pub fn are_wanted(&self) -> bool {
        self.responder.question() != 0
    }

    /// Gives what `answer` makes, unless this thread has answered the question.
    pub fn give(&self, answer: impl FnOnce() -> Answer) {
        thread_local!(static ANSWERED: Cell<u64> = const { Cell::new(0) });
        let question = self.responder.question();
        if question != 0 && ANSWERED.replace(question) != question {
            self.responder.answer(question, answer());
        }
    }
}

/// The ranks of which one would meet the need, if all of them are this job's and on this host.
fn ranks_for(need: Need, directory: &Directory) -> Option<BTreeSet<u32>> {
    let own = process::name();
    let mut names = match need {
        Need::Process(name) => vec![name],
        Need::AnyIn(context) => directory.lock().members(context)?,
        Need::Anyone if launcher::spans_hosts() => return None,
        Need::Anyone => Vec::from_iter((0..launcher::job_size() as u32).map(process::name_in_job)),
        Need::Unknown => return None,
    };
    if names.len() > 1 {
        names.retain(|&name| name != own);
    }
    let is_near = |name| name == own || process::shares_job(name) && process::is_on_this_host(name);
    let ranks = names.into_iter();
    (ranks.map(|name| is_near(name).then(|| process::rank_of(name)))).collect()
}

/// In the form of [`Answer::needs`].
pub fn needed_ranks(stall: &Stall, directory: &Directory) -> Vec<Vec<u32>> {
    let needs = BTreeSet::from_iter(stall.needs.iter().copied());
    let lists = needs.into_iter().map(|need| ranks_for(need, directory));
    let lists: Vec<BTreeSet<u32>> = match stall.needs_one {
        true => {
            let lists: Option<Vec<_>> = lists.collect();
            Vec::from_iter(lists.map(|lists| lists.into_iter().flatten().collect()))
        }
        false => lists.flatten().collect(),
    };
    let lists = lists.into_iter().filter(|ranks| !ranks.is_empty());
    lists.map(Vec::from_iter).collect()
}
