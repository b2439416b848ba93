//! A job from its start to its outcome.

use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::Outcome;
use crate::session::{Session, wait_until};
use crate::turn::{Company, Turn};

/// Dropping it ends the job. The fields drop in order: processes, files, the turn.
pub struct RunningJob {
    session: Session,
    directory: TempDir,
    description: String,
    deadline: Instant,
    _turn: Turn,
}

impl RunningJob {
    /// The time limit counts from when the job has its turn.
    pub(super) fn start(mut command: Command, company: Company, timeout: Duration) -> Self {
        let description = format!("{command:?}").replace('"', "");

        let turn = Turn::take(company);
        let directory = TempDir::with_prefix("mpitest-").unwrap();
        let output = |name| File::create(directory.path().join(name)).unwrap();
        command
            .current_dir(&directory)
            // Open MPI's session files go with the directory, even if the job is killed.
            .env("TMPDIR", directory.path())
            .stdin(Stdio::null())
            .stdout(output("stdout"))
            .stderr(output("stderr"));
        let session = Session::start(&mut command)
            .unwrap_or_else(|error| panic!("cannot start {description}: {error}"));
        Self {
            session,
            directory,
            description,
            deadline: Instant::now() + timeout,
            _turn: turn,
        }
    }

    /// The job's working and temporary directory.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn launcher(&self) -> u32 {
        self.session.leader()
    }

    pub fn processes(&self) -> Vec<i32> {
        self.session.members()
    }

    /// Waits until a rank calls `announce(name, number)`.
    #[track_caller]
    pub fn awaiting(self, name: &str, number: usize) -> Self {
        let event = self.directory().join(format!("{name}.{number}"));
        wait_until(self.deadline, || event.exists() || self.session.is_over());
        assert!(
            event.exists(),
            "no rank announced {name}\n{}",
            self.finish()
        );
        self
    }

    /// Ends the ranks' `await(name, number)`.
    pub fn announce(&self, name: &str, number: usize) {
        File::create(self.directory().join(format!("{name}.{number}"))).unwrap();
    }

    /// Waits until a message of that rank holds `piece`.
    #[track_caller]
    pub fn awaiting_message(self, rank: u32, piece: &str) -> Self {
        self.awaiting_output(piece, |outcome| {
            let mut messages = outcome.messages().into_iter();
            messages.any(|(by, text)| by == rank && text.contains(piece))
        })
    }

    /// Waits until each rank has reported a stall in its routine, as often as that is listed.
    #[track_caller]
    pub fn awaiting_stalls(self, calls: &[(u32, &str)]) -> Self {
        self.awaiting_output(&format!("stalls of {calls:?}"), |outcome| {
            calls.iter().all(|call @ (rank, routine)| {
                let times = calls.iter().filter(|&other| other == call).count();
                outcome.stalls(*rank, routine).len() >= times
            })
        })
    }

    #[track_caller]
    fn awaiting_output(self, what: &str, is_there: impl Fn(&Outcome) -> bool) -> Self {
        let is_there = || is_there(&Outcome::read(self.directory(), String::new(), None));
        wait_until(self.deadline, || is_there() || self.session.is_over());
        assert!(is_there(), "the output lacks {what}\n{}", self.finish());
        self
    }

    /// Sends SIGKILL to the launcher and all ranks.
    pub fn kill(&self) {
        self.session.kill();
    }

    pub fn finish(self) -> Outcome {
        let in_time = wait_until(self.deadline, || self.session.is_over());
        if !in_time {
            self.session.ask_to_stop();
        }
        let status = self.session.finish();
        Outcome::read(
            self.directory.path(),
            self.description,
            in_time.then_some(status),
        )
    }
}
