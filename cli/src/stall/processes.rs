//! Finding a job's ranks among this host's processes.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rucx_record::stall::{Asker, FILE_NAME, Identity};

use super::error::Error;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    #[default]
    Running,
    Sleeping,
    Stopped,
}

#[derive(Clone, Debug, Default)]
pub struct Process {
    pub pid: u32,
    pub state: State,
    pub identity: Identity,
    /// The descriptor by which it is asked.
    pub file: PathBuf,
}

/// The state and the parent.
fn status_of(pid: u32) -> Option<(State, u32)> {
    let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let line = String::from_utf8_lossy(&line);
    // The program's name before them may hold anything.
    let mut words = line.rsplit_once(") ")?.1.split(' ');
    let state = match words.next()? {
        "R" => State::Running,
        "T" | "t" => State::Stopped,
        _ => State::Sleeping,
    };
    Some((state, words.next()?.parse().ok()?))
}

fn file_of(pid: u32) -> io::Result<Option<PathBuf>> {
    let wanted = PathBuf::from(format!("/memfd:{FILE_NAME} (deleted)"));
    let mut paths = fs::read_dir(format!("/proc/{pid}/fd"))?
        .flatten()
        .map(|entry| entry.path());
    Ok(paths.find(|path| fs::read_link(path).is_ok_and(|target| target == wanted)))
}

fn rank_at(pid: u32, state: State, parent: u32) -> Option<Process> {
    let file = file_of(pid).ok()??;
    // A rank's forked child has its file too.
    let inode = |file: &Path| Some(file.metadata().ok()?.ino());
    let inherited = Path::new("/proc")
        .join(parent.to_string())
        .join("fd")
        .join(file.file_name()?);
    let identity = Asker::open(&file).ok()?.identity().ok()?;
    (inode(&inherited) != inode(&file)).then_some(Process {
        pid,
        state,
        identity,
        file,
    })
}

/// The ranks of each job that the process belongs to, or has started, in order.
pub fn jobs_of(pid: u32) -> Result<Vec<Vec<Process>>, Error> {
    file_of(pid).map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound => Error::NoProcess(pid),
        io::ErrorKind::PermissionDenied => Error::Denied(pid),
        _ => Error::Proc(cause),
    })?;
    let (mut parents, mut jobs) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
    for entry in fs::read_dir("/proc")?.flatten() {
        if let Ok(other) = entry.file_name().to_string_lossy().parse()
            && let Some((state, parent)) = status_of(other)
        {
            parents.insert(other, parent);
            if let Some(rank) = rank_at(other, state, parent) {
                let Identity { job, host, .. } = rank.identity.clone();
                jobs.entry((job, host)).or_default().push(rank);
            }
        }
    }
    // Numbers that were used again during the search could make a circle.
    let lineage = |from| {
        std::iter::successors(Some(from), |child| parents.get(child).copied()).take(parents.len())
    };
    let is_related = |rank: &Process| lineage(rank.pid).any(|ancestor| ancestor == pid);
    let (mut own, others): (Vec<_>, Vec<_>) = jobs
        .into_values()
        .partition(|ranks| ranks.iter().any(is_related));
    if own.is_empty() {
        let pids = BTreeSet::from_iter(others.iter().map(|ranks| ranks[0].pid));
        let pids = Vec::from_iter(pids.iter().take(8).map(u32::to_string));
        let others = match pids.len() {
            0 => "nor does any other job here use rucx, as far as you can see".into(),
            _ => format!(
                "give one of its ranks, as under srun you must (the jobs here have {})",
                crate::ranks::list(&pids)
            ),
        };
        return Err(Error::NoRanks { pid, others });
    }
    own.iter_mut()
        .for_each(|ranks| ranks.sort_by_key(|rank| rank.identity.rank));
    Ok(own)
}
