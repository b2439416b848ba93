//! Running the probe on two ranks of this host, through `rucx run` and under a time limit.

use std::io::{self, Read};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, thread};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};

use crate::error::Error;
use crate::install::{self, Installation};

/// How long the launcher gets to end its ranks.
const GRACE: Duration = Duration::from_secs(3);
/// By these the launcher notices a batch system's allocation, and would start daemons on its hosts.
const ALLOCATION_PREFIXES: [&str; 5] = ["SLURM_", "PBS_", "LSB_", "SGE_", "PE_HOSTFILE"];
/// Keeps Open MPI's own components off the network, whatever the site has set. With one host the
/// launcher has no daemon to talk to, and its ranks reach it by loopback.
const LOCAL: [(&str, &str); 6] = [
    ("OMPI_MCA_btl", "self"),
    ("OMPI_MCA_osc", "^ucx"),
    ("OMPI_MCA_coll", "^hcoll,ucc"),
    ("OMPI_MCA_scoll", "^ucc"),
    ("OMPI_MCA_orte_default_hostfile", "none"),
    ("PRTE_MCA_prte_default_hostfile", "none"),
];

#[derive(Clone, Copy)]
pub enum Api {
    Mpi,
    OpenShmem,
}

pub struct Launcher {
    rucx: PathBuf,
    probe: PathBuf,
    libraries: PathBuf,
    pub timeout: Duration,
}

pub struct Outcome {
    /// `None` if the job had to be ended.
    pub status: Option<ExitStatus>,
    /// Both streams.
    pub output: String,
}

impl Launcher {
    pub fn new(installation: &Installation, timeout: Duration) -> Result<Self, Error> {
        Ok(Self {
            rucx: env::current_exe().map_err(Error::OwnPath)?,
            probe: installation.components.join(install::PROBE),
            libraries: installation.open_mpi.directory("libdir")?,
            timeout,
        })
    }

    /// `settings` are MCA variables.
    pub fn run(&self, api: Api, settings: &[(&str, &str)]) -> Result<Outcome, Error> {
        let mut command = self.command(api, settings);
        let failed = |error| Error::Launch(self.rucx.clone(), error);
        let (reader, writer) = io::pipe().map_err(failed)?;
        command.stdin(Stdio::null());
        command.stdout(writer.try_clone().map_err(failed)?);
        let mut child = command.stderr(writer).spawn().map_err(failed)?;
        // It holds the pipe's other end.
        drop(command);

        // A rank that outlives the launcher would keep the pipe open, so nothing waits long for its end.
        let output = Arc::new(Mutex::new(Vec::new()));
        let collector = thread::spawn({
            let output = output.clone();
            move || collect(reader, &output)
        });
        let status = await_within(self.timeout, || child.try_wait().ok().flatten());
        if status.is_none() {
            end(&mut child);
        }
        await_within(GRACE, || collector.is_finished().then_some(()));
        let output = String::from_utf8_lossy(&output.lock()).into_owned();
        Ok(Outcome { status, output })
    }

    fn command(&self, api: Api, settings: &[(&str, &str)]) -> Command {
        let mut command = Command::new(&self.rucx);
        command.arg("run");
        let api = match api {
            Api::Mpi => "mpi",
            Api::OpenShmem => {
                command.arg("--shmem");
                "shmem"
            }
        };
        command.args("--allow-run-as-root --bind-to none --host localhost:2 -n 2".split(' '));
        for (name, value) in settings {
            command.args(["--mca", name, value]);
        }
        command.arg(&self.probe).arg(api).arg(&self.libraries);
        command.envs(LOCAL);
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            if ALLOCATION_PREFIXES.iter().any(|&of| text.starts_with(of)) {
                command.env_remove(&name);
            }
        }
        command
    }
}

fn collect(mut pipe: impl Read, output: &Mutex<Vec<u8>>) {
    let mut buffer = [0; 4096];
    while let Ok(len @ 1..) = pipe.read(&mut buffer) {
        output.lock().extend(&buffer[..len]);
    }
}

fn await_within<T>(limit: Duration, mut poll: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        match poll() {
            None if start.elapsed() < limit => thread::sleep(Duration::from_millis(5)),
            found => return found,
        }
    }
}

/// On SIGTERM the launcher ends its ranks and removes its files. An error means that it has gone.
fn end(launcher: &mut Child) {
    let _ = kill_process(Pid::from_child(launcher), Signal::TERM);
    if await_within(GRACE, || launcher.try_wait().ok().flatten()).is_none() {
        let _ = launcher.kill();
        let _ = launcher.wait();
    }
}
