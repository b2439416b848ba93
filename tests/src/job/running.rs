//! A job from its start to its outcome.

use std::env;
use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::Job;
use crate::Outcome;
use crate::session::{Session, wait_until};
use crate::turn::Turn;

impl Job {
    pub fn start(&self) -> RunningJob {
        let timeout = env::var("MPITEST_TIMEOUT").map_or(self.timeout, |seconds| {
            Duration::from_secs(seconds.parse().expect("MPITEST_TIMEOUT is in seconds"))
        });
        let mut command = self.command(timeout);
        let description = format!("{command:?}").replace('"', "");

        let turn = Turn::take(self.company);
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
        RunningJob {
            session,
            directory,
            description,
            deadline: Instant::now() + timeout,
            _turn: turn,
        }
    }

    pub fn run(&self) -> Outcome {
        self.start().finish()
    }
}

/// Dropping it ends the job. The fields drop in order: processes, files, the turn.
pub struct RunningJob {
    session: Session,
    directory: TempDir,
    description: String,
    deadline: Instant,
    _turn: Turn,
}

impl RunningJob {
    /// The job's working and temporary directory.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn processes(&self) -> Vec<u32> {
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
        let read = |name| {
            let bytes = fs::read(self.directory.path().join(name)).unwrap();
            // Open MPI 5.0 ends its help messages with a null byte, which would start the next line.
            String::from_utf8_lossy(&bytes).replace('\0', "")
        };
        Outcome {
            command: self.description,
            status: in_time.then_some(status),
            stdout: read("stdout"),
            stderr: read("stderr"),
        }
    }
}
