//! The description of a launch.

mod checks;
mod command;
mod running;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, iter};

use crate::turn::Company;
use crate::{
    Link, Linking, Route, Series, Topology, Tuning, emulation, machine, memcheck, programs,
};

pub use command::SAVINGS;
pub use running::RunningJob;

/// The PML that `MPITEST_PML` puts in place of rucx. The SPML is then ucx.
pub fn substitute_pml() -> Option<String> {
    env::var("MPITEST_PML").ok()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launcher {
    /// `rucx run`.
    RucxRun,
    /// Plain `mpirun` after `eval "$(rucx env)"`: rucx is installed, and not yet asked for.
    Mpirun,
    /// The same with `oshrun`.
    Oshrun,
}

#[derive(Clone, Debug)]
#[must_use]
pub struct Job {
    program: PathBuf,
    args: Vec<String>,
    is_shmem: bool,
    /// `None` stands for two on each host.
    ranks: Option<usize>,
    topology: Topology,
    launcher: Launcher,
    /// Keeps from Open MPI that there are more ranks than cores, so that it never yields.
    unaware: bool,
    company: Company,
    starts_quickly: bool,
    launcher_options: Vec<String>,
    needs_default_heap: bool,
    mca: BTreeMap<String, String>,
    env: BTreeMap<String, String>,
    job_wrapper: Vec<String>,
    rank_wrapper: Vec<String>,
    timeout: Duration,
}

fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.into()).collect()
}

impl Job {
    /// Two ranks a host of one case of `programs/PROGRAM.c`.
    pub fn new(program: &str, case: &str) -> Self {
        Self::of(programs::mpi(program)).arg(case)
    }

    /// Two PEs a host of one case of `programs/shmem/PROGRAM.c`, or of `all` its cases.
    pub fn shmem(program: &str, case: &str) -> Self {
        Self::shmem_linked(program, Linking::Pie, case)
    }

    pub fn shmem_linked(program: &str, linking: Linking, case: &str) -> Self {
        Self::of_shmem(programs::shmem(program, linking)).arg(case)
    }

    /// Two PEs a host of any program.
    pub fn of_shmem(program: impl Into<PathBuf>) -> Self {
        let job = Self {
            is_shmem: true,
            ..Self::of(program)
        };
        match substitute_pml() {
            Some(_) => job.on_stock_spml(),
            None => job,
        }
    }

    /// Two ranks a host of any program.
    pub fn of(program: impl Into<PathBuf>) -> Self {
        let job = Self {
            program: program.into(),
            args: Vec::new(),
            is_shmem: false,
            ranks: None,
            topology: Topology::Shm,
            launcher: Launcher::RucxRun,
            unaware: false,
            company: Company::Few,
            starts_quickly: true,
            launcher_options: Vec::new(),
            needs_default_heap: false,
            mca: BTreeMap::new(),
            env: BTreeMap::new(),
            job_wrapper: Vec::new(),
            rank_wrapper: Vec::new(),
            timeout: Duration::from_secs(60) * emulation::slowdown() * memcheck::slowdown(),
        };
        job.on(Topology::chosen()).param("stats", "1")
    }

    pub fn arg(mut self, arg: impl ToString) -> Self {
        self.args.push(arg.to_string());
        self
    }

    pub fn ranks(self, ranks: usize) -> Self {
        let ranks = Some(ranks);
        Self { ranks, ..self }
    }

    /// Fixes the topology, whatever `MPITEST_TOPOLOGY` says. It resets `tls` and `devices`.
    pub fn on(mut self, topology: Topology) -> Self {
        // These keep the traffic of a job on one host on loopback.
        for name in ["pml_rucx_devices", "btl_tcp_if_include"] {
            match topology {
                // The lab names its own interfaces, in the environment.
                Topology::Hosts(_) => self.mca.remove(name),
                _ => self.mca.insert(name.into(), "lo".into()),
            };
        }
        self.topology = topology;
        match self.topology {
            Topology::Tcp => self.param("tls", "tcp,self"),
            Topology::Verbs => self.param("tls", "verbs,self").param("devices", "rxe0"),
            _ => self.without_param("tls"),
        }
    }

    /// For a test whose subject is shared memory itself.
    pub fn on_shm(self) -> Self {
        self.on(Topology::Shm)
    }

    /// For a job that cannot span hosts. It keeps its link.
    pub fn on_one_host(self) -> Self {
        match self.topology {
            Topology::Hosts(_) => self.on(Topology::Tcp),
            _ => self,
        }
    }

    /// Lets a job that mostly waits run beside others.
    pub fn side_by_side(mut self) -> Self {
        self.company = Company::Any;
        self
    }

    /// Keeps other jobs off the machine, for ranks that must race or keep time, or need the memory.
    pub fn alone(mut self) -> Self {
        self.company = Company::None;
        self
    }

    /// Lets Open MPI load and probe all that it does for a user, which takes several times as long.
    pub fn with_full_start_up(mut self) -> Self {
        self.starts_quickly = false;
        self
    }

    /// Gives the launcher an option such as `--map-by node`.
    pub fn option(mut self, words: &[&str]) -> Self {
        self.launcher_options.extend(owned(words));
        self
    }

    pub fn launcher(self, launcher: Launcher) -> Self {
        Self { launcher, ..self }
    }

    pub fn mca(mut self, name: &str, value: &str) -> Self {
        self.mca.insert(name.into(), value.into());
        self
    }

    /// Sets `pml_rucx_NAME`.
    pub fn param(self, name: &str, value: &str) -> Self {
        self.mca(&format!("pml_rucx_{name}"), value)
    }

    pub fn without_param(mut self, name: &str) -> Self {
        self.mca.remove(&format!("pml_rucx_{name}"));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    pub fn tuned(self, tuning: Tuning) -> Self {
        let params = tuning.params().iter();
        let job = params.fold(self, |job, (name, value)| job.param(name, value));
        match tuning {
            Tuning::ThreadMultiple => job.thread_multiple(),
            _ => job,
        }
    }

    pub fn routed(self, route: Route) -> Self {
        match route {
            Route::Direct => self,
            Route::Frames if self.topology == Topology::Verbs => self.param("single_copy", "off"),
            Route::Frames => self.param("direct_access", "off"),
            Route::StaticByFrames => self.param("share_static", "off"),
            Route::OnePeByFrames(pe) => self.env_of_rank(pe, "RUCX_DIRECT_ACCESS", "off"),
        }
    }

    /// For a job that the small heap of an emulated machine will not do for.
    pub fn with_default_heap(mut self) -> Self {
        self.needs_default_heap = true;
        self
    }

    /// Whether puts and gets between its PEs are RDMA.
    pub(crate) fn pins_symmetric_memory(&self) -> bool {
        let single_copy = self.mca.get("pml_rucx_single_copy");
        self.link() == Link::Verbs && single_copy.is_none_or(|value| value == "on")
    }

    /// Sets a variable for one rank alone.
    pub fn env_of_rank(self, rank: usize, name: &str, value: &str) -> Self {
        let script =
            format!(r#"[ "$OMPI_COMM_WORLD_RANK" = {rank} ] && export {name}={value}; exec "$@""#);
        self.each_rank_inside(&["sh", "-c", &script, "sh"])
    }

    /// Asks for Open MPI's own SPML, without the hooks that crash 4.1.4 at exit.
    pub fn on_stock_spml(self) -> Self {
        self.launcher(Launcher::Oshrun)
            .mca("spml", "ucx")
            .mca("opal_common_ucx_opal_mem_hooks", "0")
            .env("UCX_NET_DEVICES", "lo")
    }

    /// Makes `MPI_Init` provide `MPI_THREAD_MULTIPLE`.
    pub fn thread_multiple(self) -> Self {
        self.env("OMPI_MPI_THREAD_LEVEL", "3")
    }

    /// Leaves out Open MPI's own shared memory, which it sets up beside any PML.
    pub fn without_vader(self) -> Self {
        let btls = substitute_pml().map_or("self", |_| "self,tcp");
        self.mca("btl", btls)
    }

    /// Keeps the other ranks running when one dies.
    pub fn surviving_deaths(self) -> Self {
        match Series::on_path() {
            Series::V4_1 => self.mca("orte_enable_recovery", "1"),
            Series::V5_0 => self.option(&["--runtime-options", "recoverable"]),
        }
    }

    /// Turns on Open MPI 5.0's fault tolerance: ranks outlive a dead one, and are told of it.
    pub fn with_ulfm(self) -> Self {
        self.option(&["--with-ft", "ulfm"])
    }

    /// Confines the job to this many cores without telling Open MPI.
    pub fn crowded_onto(mut self, cores: usize) -> Self {
        self.unaware = true;
        let processors = machine::first_processors(cores);
        self.alone().inside(&["taskset", "-c", &processors])
    }

    /// Starts the launcher through a command such as `unshare --mount`.
    pub fn inside(mut self, wrapper: &[&str]) -> Self {
        self.job_wrapper.extend(owned(wrapper));
        self
    }

    /// Starts each rank through a command.
    pub fn each_rank_inside(mut self, wrapper: &[&str]) -> Self {
        self.rank_wrapper.extend(owned(wrapper));
        self
    }

    /// For jobs that take more than a few seconds.
    pub fn slow(mut self) -> Self {
        self.timeout *= 5;
        self
    }

    /// For a job that is told how long to run.
    pub fn lasting(mut self, duration: Duration) -> Self {
        self.timeout += 2 * self.timeout + duration;
        self
    }

    fn size(&self) -> usize {
        self.ranks.unwrap_or(self.topology.default_ranks())
    }

    /// The link on which the last rank reaches the first.
    pub fn link(&self) -> Link {
        match self.size() {
            1 => Link::Loopback,
            _ => self.topology.link(),
        }
    }

    /// How many of several ranks reach the next one over each link.
    pub fn hops_round_a_ring(&self) -> [(Link, u64); 2] {
        let hosts = self.hosts();
        let pairs = hosts.iter().zip(hosts.iter().cycle().skip(1));
        let local = pairs.filter(|(from, to)| from == to).count() as u64;
        let network = match self.topology {
            Topology::Verbs => Link::Verbs,
            _ => Link::Tcp,
        };
        [(Link::Shm, local), (network, hosts.len() as u64 - local)]
    }

    /// A letter for each rank. Ranks with the same letter can share memory.
    pub(crate) fn hosts(&self) -> Vec<char> {
        let blocks = ('a'..).zip(self.topology.blocks(self.size()));
        blocks
            .flat_map(|(host, ranks)| iter::repeat_n(host, ranks))
            .collect()
    }
}
