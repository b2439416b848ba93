//! Running the probe on two ranks of this host, or on others, through `rucx run` and under a time limit.

use std::ffi::OsString;
use std::io::{self, Read};
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;
use std::{env, thread};

use parking_lot::Mutex;

use crate::child::{GRACE, await_within, end};
use crate::error::Error;
use crate::install::{self, Installation};

/// Runs the probe, which is `$0`, after saying that the host was reached and what it lacks.
const SURVEY: &str = "echo rucx-probe reached yes; \
    for file in \"$0\" \"$1\"; do [ -e \"$file\" ] || exec echo rucx-probe missing \"$file\"; done; \
    exec \"$0\" host \"$2\"";
const MOST_QUOTED_LINES: usize = 8;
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
    component: PathBuf,
    libraries: PathBuf,
    pub timeout: Duration,
}

pub struct Outcome {
    /// `None` if the job had to be ended.
    pub status: Option<ExitStatus>,
    /// Both streams.
    pub output: String,
}

impl Outcome {
    /// rucx's own messages, or else the start of Open MPI's.
    pub fn quoted(&self) -> impl Iterator<Item = String> {
        let has_complaint = self.has_complaint();
        let telling = self.output.lines().filter(move |line| match has_complaint {
            true => is_complaint(line),
            false => line.contains(char::is_alphanumeric) && !is_requested(line),
        });
        let first = telling.take(MOST_QUOTED_LINES);
        first.map(|line| format!("> {line}"))
    }

    pub fn has_complaint(&self) -> bool {
        self.output.lines().any(is_complaint)
    }
}

pub fn is_statistic(line: &str) -> bool {
    line.contains("] stats: ")
}

/// What the ranks print because we have asked them to.
fn is_requested(line: &str) -> bool {
    let is_verbose = line.contains("]: version ") || line.contains("]: reached ");
    is_statistic(line) || is_verbose || line.starts_with("rucx-probe ")
}

/// A rank's own message. Those about unknown names have been reported, and stop no job.
fn is_complaint(line: &str) -> bool {
    let is_ours = line.starts_with("rucx[") || line.starts_with("rucx-probe:");
    is_ours && !is_requested(line) && !line.contains("unknown parameter")
}

/// The variables by which the launcher would notice a batch system's allocation.
pub fn allocation() -> impl Iterator<Item = OsString> {
    env::vars_os().map(|(name, _)| name).filter(|name| {
        let text = name.to_string_lossy();
        ALLOCATION_PREFIXES.iter().any(|&of| text.starts_with(of))
    })
}

impl Launcher {
    pub fn new(installation: &Installation, timeout: Duration) -> Result<Self, Error> {
        Ok(Self {
            rucx: env::current_exe().map_err(Error::OwnPath)?,
            probe: installation.components.join(install::PROBE),
            component: installation.components.join(install::COMPONENT),
            libraries: installation.open_mpi.directory("libdir")?,
            timeout,
        })
    }

    /// `settings` are MCA variables.
    pub fn run(&self, api: Api, settings: &[(&str, &str)]) -> Result<Outcome, Error> {
        self.complete(self.command(api, settings))
    }

    /// One rank, which describes its host.
    pub fn survey(&self, host: &str) -> Result<Outcome, Error> {
        let mut command = self.on_hosts();
        command
            .args(one_rank_on(host))
            .args(["/bin/sh", "-c", SURVEY]);
        command.args([&self.probe, &self.component, &self.libraries]);
        self.complete(command)
    }

    /// Two ranks, which time the way between their hosts.
    pub fn measure(&self, hosts: [&str; 2]) -> Result<Outcome, Error> {
        let mut command = self.on_hosts();
        // With one list, the launcher's own host might get rank 0 wherever it stands.
        for (rank, host) in hosts.into_iter().enumerate() {
            command
                .args((rank > 0).then_some(":"))
                .args(one_rank_on(host));
            command.arg(&self.probe).arg("pair").arg(&self.libraries);
        }
        self.complete(command)
    }

    /// With the user's own links and devices, and inside the user's allocation.
    fn on_hosts(&self) -> Command {
        // rucx must give a peer up, and say why, before we give the job up.
        let peer_timeout = self.timeout.as_secs().div_ceil(3);
        let mut command = Command::new(&self.rucx);
        command
            .args("run --allow-run-as-root --bind-to none --mca pml_rucx_verbose 1".split(' '))
            .args(["--mca", "pml_rucx_peer_timeout", &peer_timeout.to_string()])
            .envs(LOCAL);
        command
    }

    fn complete(&self, mut command: Command) -> Result<Outcome, Error> {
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
        for name in allocation() {
            command.env_remove(name);
        }
        command
    }
}

fn one_rank_on(host: &str) -> [&str; 4] {
    ["--host", host, "-n", "1"]
}

fn collect(mut pipe: impl Read, output: &Mutex<Vec<u8>>) {
    let mut buffer = [0; 4096];
    while let Ok(len @ 1..) = pipe.read(&mut buffer) {
        output.lock().extend(&buffer[..len]);
    }
}
