//! The rank's file, in a directory that is its job's alone.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;
use rucx::raw::{open_briefly, open_lasting};
use rucx_ompi::process;
use rucx_record::report::{Process, Times, Writer, file_name};
use zerocopy::FromZeros;

pub struct RankFile {
    path: PathBuf,
    /// `None` once it could not grow.
    writer: Mutex<Option<Writer>>,
}

/// Launchers use a job's name again. A rank that finds its file taken moves on to the next directory, and so do
/// all the others, since the earlier job had as many.
fn create_in(report: &Path, rank: &Process) -> io::Result<(PathBuf, File)> {
    let is_odd = |letter: char| !letter.is_ascii_alphanumeric() && !"._-".contains(letter);
    let job = format!("job-{}-n{}", rank.job.replace(is_odd, "_"), rank.ranks);
    for run in 1.. {
        let directory = report.join(match run {
            1 => job.clone(),
            _ => format!("{job}-{run}"),
        });
        fs::create_dir_all(&directory)?;
        let path = directory.join(file_name(rank.rank));
        match open_briefly(|| Writer::create(&path)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            file => return Ok((path, open_lasting(file?)?.into())),
        }
    }
    unreachable!("some number is free")
}

impl RankFile {
    pub fn create(report: &Path, rank: Process) -> io::Result<(Self, &'static Times<AtomicU64>)> {
        let (path, file) = create_in(report, &rank)?;
        let (writer, times) = Writer::new(file, rank)?;
        let writer = Mutex::new(Some(writer));
        Ok((Self { path, writer }, times))
    }

    /// The counters of a new record. If the file has no room, the job goes on with counters that nobody sees.
    pub fn add<T: FromZeros>(
        &self,
        add: impl FnOnce(&mut Writer) -> io::Result<&'static T>,
    ) -> &'static T {
        let mut writer = self.writer.lock();
        match writer.as_mut().map(add) {
            Some(Ok(counters)) => return counters,
            Some(Err(cause)) => process::warn(format_args!(
                "cannot add to {}: {cause}; the report will lack some of this rank's peers and calls",
                self.path.display()
            )),
            None => {}
        }
        *writer = None;
        Box::leak(Box::new(T::new_zeroed()))
    }
}
