//! Open MPI 4.1's `ompi-server`, through which the jobs of separate launchers meet.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::session::{Session, wait_until};
use crate::{Job, emulation};

/// Dropping it ends the server.
pub struct NameServer {
    _session: Session,
    directory: TempDir,
}

impl NameServer {
    pub fn start() -> Self {
        let directory = TempDir::with_prefix("mpitest-").unwrap();
        let uri = directory.path().join("uri");
        let mut command = Command::new("ompi-server");
        command.args(["--no-daemonize", "--report-uri"]).arg(&uri);
        command
            .env("TMPDIR", directory.path())
            .env("OMPI_MCA_oob_tcp_if_include", "lo");
        let _session = Session::start(&mut command).unwrap();
        let deadline = Instant::now() + Duration::from_secs(30) * emulation::slowdown();
        let has_started = || fs::read(&uri).is_ok_and(|text| text.ends_with(b"\n"));
        assert!(
            wait_until(deadline, has_started),
            "ompi-server has not started"
        );
        Self {
            _session,
            directory,
        }
    }

    pub fn serve(&self, job: Job) -> Job {
        job.option(&[
            "--ompi-server",
            &format!("file:{}/uri", self.directory.path().display()),
        ])
    }
}
