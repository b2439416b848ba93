//! The command that starts a job.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{env, iter, thread};

use crate::{Lab, Series, Topology, emulation, memcheck, stage, substitute_pml};

pub const MCA_PREFIX: &str = "OMPI_MCA_";

/// Settings of the caller's that would change what is tested. `rucx run` takes them to other hosts.
const FOREIGN_VARIABLES: [&str; 7] = [
    "RUCX_",
    "UCX_",
    MCA_PREFIX,
    "PMIX_MCA_",
    "PRTE_MCA_",
    "SHMEM_",
    "SMA_",
];

/// Without these, Open MPI spends most of a short job's time looking for hardware that no test
/// uses. `scripts/netns-hosts` gives those that are not MCA variables to its other hosts.
pub const SAVINGS: [(&str, &str); 4] = [
    ("HWLOC_PLUGINS_PATH", "/nonexistent"),
    ("HWLOC_COMPONENTS", "-pci,-linuxio,-x86"),
    ("OMPI_MCA_mtl", "^ofi,psm,psm2"),
    // UCX, where libmpi is linked with it, would spin while it patches the C library.
    ("UCX_MEM_EVENTS", "no"),
];

fn is_foreign(variable: &str) -> bool {
    FOREIGN_VARIABLES
        .iter()
        .any(|start| variable.starts_with(start))
}

/// Those of the variables that all our jobs have whose names start so.
pub fn settings_named(start: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    let lines = include_str!("../../../scripts/lib/launch.env").lines();
    lines
        .filter(move |line| line.starts_with(start) && !line.starts_with('#'))
        .filter_map(|line| line.split_once('='))
}

pub fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.into()).collect()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Launcher {
    /// `rucx run`.
    #[default]
    RucxRun,
    /// Plain `mpirun` after `eval "$(rucx env)"`: rucx is installed, and not yet asked for.
    Mpirun,
    /// Plain `oshrun` after `eval "$(rucx env)"`.
    Oshrun,
}

/// What goes into the command line and the environment.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub is_shmem: bool,
    /// `None` stands for two on each host.
    pub ranks: Option<usize>,
    pub topology: Topology,
    pub launcher: Launcher,
    /// Keeps from Open MPI that there are more ranks than cores, so that it never yields.
    pub unaware: bool,
    pub starts_quickly: bool,
    pub launcher_options: Vec<String>,
    pub needs_default_heap: bool,
    pub mca: BTreeMap<String, String>,
    pub env: BTreeMap<String, String>,
    pub job_wrapper: Vec<String>,
    pub rank_wrapper: Vec<String>,
}

impl Launch {
    pub fn size(&self) -> usize {
        self.ranks.unwrap_or(self.topology.default_ranks())
    }

    /// A letter for each rank. Ranks with the same letter can share memory.
    pub fn hosts(&self) -> Vec<char> {
        let blocks = ('a'..).zip(self.topology.blocks(self.size()));
        blocks
            .flat_map(|(host, ranks)| iter::repeat_n(host, ranks))
            .collect()
    }

    fn launcher_words(&self) -> Vec<OsString> {
        match (substitute_pml(), self.launcher) {
            // A wrapper hides from `rucx run` what the program is linked with.
            (None, Launcher::RucxRun) if self.is_shmem && !self.rank_words().is_empty() => {
                vec![stage::rucx().into(), "run".into(), "--shmem".into()]
            }
            (None, Launcher::RucxRun) => vec![stage::rucx().into(), "run".into()],
            _ if self.is_shmem => vec!["oshrun".into()],
            _ => vec!["mpirun".into()],
        }
    }

    /// The commands through which each rank starts.
    fn rank_words(&self) -> Vec<String> {
        [self.rank_wrapper.clone(), memcheck::wrapper()].concat()
    }

    fn options_for_hosts(&self, lab: &Lab) -> Vec<String> {
        let blocks = (lab.first..).zip(self.topology.blocks(self.size()));
        // A host without ranks is there for those that are spawned.
        let hosts: Vec<_> = blocks
            .map(|(i, ranks)| format!("h{i}:{}", ranks.max(1)))
            .collect();
        let mut options = owned(&["--host", &hosts.join(",")]);
        // Open MPI cannot see that the hosts share their cores.
        let cores = thread::available_parallelism().map_or(1, usize::from);
        if self.size() > cores && !self.unaware {
            options.extend(owned(&["--mca", "mpi_yield_when_idle", "1"]));
        }
        for name in self.env.keys() {
            if self.launcher != Launcher::RucxRun || !is_foreign(name) {
                options.extend(owned(&["-x", name]));
            }
        }
        options
    }

    fn options(&self) -> Vec<String> {
        let ranks = self.size().to_string();
        let mut options = owned(&["-n", &ranks, "--bind-to", "none"]);
        if !self.unaware {
            options.push("--oversubscribe".into());
        }
        if let Topology::Hosts(lab) = &self.topology {
            options.extend(self.options_for_hosts(lab));
        } else if self.unaware {
            options.extend(["--host".into(), format!("localhost:{ranks}")]);
        }
        options.extend(self.launcher_options.iter().cloned());
        let mut mca = self.mca.clone();
        if Series::on_path().has_orte {
            // mpirun would wait a second or two before it ends a job that has failed.
            mca.insert("odls_base_sigkill_timeout".into(), "0".into());
            // PRRTE does not start with this; on one host it has no daemons to talk to.
            if !matches!(self.topology, Topology::Hosts(_)) {
                mca.insert("oob_tcp_if_include".into(), "lo".into());
            }
        }
        if self.starts_quickly {
            // libfabric sleeps for a second while it starts.
            let btls = mca.entry("btl".into());
            btls.or_insert_with(|| "^ofi,uct,openib".into());
        }
        mca.extend(substitute_pml().map(|pml| ("pml".into(), pml)));
        for (name, value) in mca {
            options.extend(["--mca".into(), name, value]);
        }
        options
    }

    pub fn command(&self, timeout: Duration) -> Command {
        let lab = match &self.topology {
            Topology::Hosts(lab) => lab.wrapper(2 * timeout.as_secs()),
            _ => Vec::new(),
        };
        let mut words = (lab.iter().chain(&self.job_wrapper).map(OsString::from))
            .chain(self.launcher_words())
            .chain(self.options().into_iter().map(OsString::from))
            .chain(self.rank_words().into_iter().map(OsString::from))
            .chain(iter::once(self.program.clone().into()))
            .chain(self.args.iter().map(OsString::from));
        let mut command = Command::new(words.next().unwrap());
        command.args(words);

        for (name, _) in env::vars_os() {
            if is_foreign(&name.to_string_lossy()) {
                command.env_remove(name);
            }
        }
        if self.launcher != Launcher::RucxRun && substitute_pml().is_none() {
            command.envs(stage::exports());
        }
        if self.starts_quickly {
            command.envs(SAVINGS);
        }
        if emulation::is_on() {
            command.envs([emulation::PLAIN_STORE]);
            let sizes_heap = self.env.keys().any(|name| name.contains("_SYMMETRIC_"));
            command
                .envs((!sizes_heap && !self.needs_default_heap).then_some(emulation::SMALL_HEAP));
        }
        // The others are for some jobs only, which have them in `mca` or `env`.
        command.envs(settings_named("").filter(|(name, _)| !is_foreign(name)));
        command.envs(&self.env);
        command
    }
}
