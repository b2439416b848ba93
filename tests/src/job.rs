//! The description of a launch. Only this module knows mpirun's options, so another link, host
//! list, launcher or Open MPI series is added here.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{env, iter, thread};

use tempfile::TempDir;

use crate::session::{Session, wait_until};
use crate::{
    Link, Linking, Outcome, Protocol, Route, Topology, Traffic, Tuning, emulation, machine,
    programs, stage,
};

/// Settings of the caller's that would change what is tested. `rucx run` takes them to other hosts.
const FOREIGN_VARIABLES: [&str; 5] = ["RUCX_", "UCX_", "OMPI_MCA_", "SHMEM_", "SMA_"];

/// These keep the traffic of a job on one host on loopback.
const INTERFACE_CHOICES: [&str; 3] = [
    "pml_rucx_devices",
    "btl_tcp_if_include",
    "oob_tcp_if_include",
];

/// Jobs run one at a time: their ranks then really race, and their memory does not add up.
static MACHINE: Mutex<()> = Mutex::new(());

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
    takes_turns: bool,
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

fn is_foreign(variable: &str) -> bool {
    FOREIGN_VARIABLES
        .iter()
        .any(|start| variable.starts_with(start))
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
        let job = Self::of(programs::shmem(program, linking)).arg(case);
        let job = Self {
            is_shmem: true,
            ..job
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
            takes_turns: true,
            needs_default_heap: false,
            mca: BTreeMap::new(),
            env: BTreeMap::new(),
            job_wrapper: Vec::new(),
            rank_wrapper: Vec::new(),
            timeout: Duration::from_secs(60) * emulation::slowdown(),
        };
        job.on(Topology::chosen())
            .param("stats", "1")
            // mpirun would wait a second or two before it ends a job that has failed.
            .mca("odls_base_sigkill_timeout", "0")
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
        for name in INTERFACE_CHOICES {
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
        self.takes_turns = false;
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
        self.mca("orte_enable_recovery", "1")
    }

    /// Confines the job to this many cores without telling Open MPI.
    pub fn crowded_onto(mut self, cores: usize) -> Self {
        self.unaware = true;
        self.inside(&["taskset", "-c", &machine::first_processors(cores)])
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

    fn launcher_words(&self) -> Vec<OsString> {
        match (substitute_pml(), self.launcher) {
            // A wrapper hides from `rucx run` what the program is linked with.
            (None, Launcher::RucxRun) if self.is_shmem && !self.rank_wrapper.is_empty() => {
                vec![stage::rucx().into(), "run".into(), "--shmem".into()]
            }
            (None, Launcher::RucxRun) => vec![stage::rucx().into(), "run".into()],
            _ if self.is_shmem => vec!["oshrun".into()],
            _ => vec!["mpirun".into()],
        }
    }

    fn options_for_hosts(&self) -> Vec<String> {
        let blocks = (1..).zip(self.topology.blocks(self.size()));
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
        if let Topology::Hosts(_) = self.topology {
            options.extend(self.options_for_hosts());
        } else if self.unaware {
            options.extend(["--host".into(), format!("localhost:{ranks}")]);
        }
        let mut mca = self.mca.clone();
        mca.extend(substitute_pml().map(|pml| ("pml".into(), pml)));
        for (name, value) in mca {
            options.extend(["--mca".into(), name, value]);
        }
        options
    }

    fn command(&self, timeout: Duration) -> Command {
        let lab = match &self.topology {
            Topology::Hosts(lab) => lab.wrapper(2 * timeout.as_secs()),
            _ => Vec::new(),
        };
        let mut words = (lab.iter().chain(&self.job_wrapper).map(OsString::from))
            .chain(self.launcher_words())
            .chain(self.options().into_iter().map(OsString::from))
            .chain(self.rank_wrapper.iter().map(OsString::from))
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
            command.envs([stage::component_path()]);
        }
        if emulation::is_on() {
            let sizes_heap = self.env.keys().any(|name| name.contains("_SYMMETRIC_"));
            command.envs(emulation::savings(!sizes_heap && !self.needs_default_heap));
        }
        if self.pins_symmetric_memory() {
            command.env("MPITEST_PINNED", "1");
        }
        command
            .env("OMPI_ALLOW_RUN_AS_ROOT", "1")
            .env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")
            .envs(&self.env);
        command
    }

    pub fn start(&self) -> RunningJob {
        let timeout = env::var("MPITEST_TIMEOUT").map_or(self.timeout, |seconds| {
            Duration::from_secs(seconds.parse().expect("MPITEST_TIMEOUT is in seconds"))
        });
        let mut command = self.command(timeout);
        let description = format!("{command:?}").replace('"', "");

        let take_turn = || MACHINE.lock().unwrap_or_else(PoisonError::into_inner);
        let turn = self.takes_turns.then(take_turn);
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

    /// Asserts that the job succeeds quietly and that rucx carries payload on the job's link.
    #[track_caller]
    pub fn passes(&self) -> Traffic {
        let traffic = self.run().quiet_traffic();
        traffic.used(self.link(), Protocol::ALL);
        self.check_links(&traffic);
        traffic
    }

    /// Asserts that the job passes under each tuning, by the protocols that the tuning selects.
    /// The program must send both short and long messages.
    #[track_caller]
    pub fn passes_under(&self, tunings: &[Tuning]) {
        for &tuning in tunings {
            if tuning.is_possible_on(self.link()) {
                tuning.check(self.link(), &self.clone().tuned(tuning).passes());
            }
        }
    }

    /// Asserts that an OpenSHMEM job passes quietly, and by this route. Its PEs must access each
    /// other's heap and static data.
    #[track_caller]
    pub fn passes_by(&self, route: Route) -> Traffic {
        let traffic = self.clone().routed(route).run().quiet_traffic();
        route.check(self, &traffic);
        self.check_links(&traffic);
        traffic
    }

    /// Asserts that nothing took a path that the topology lacks.
    #[track_caller]
    fn check_links(&self, traffic: &Traffic) {
        let any = [Protocol::ALL, &[Protocol::Rma, Protocol::Rdma]].concat();
        traffic.avoided(Link::Tcp, &[Protocol::SingleCopy]);
        match self.topology {
            Topology::Shm => traffic.avoided(Link::Tcp, &any),
            Topology::Tcp => traffic.avoided(Link::Shm, &any),
            Topology::Verbs => traffic.avoided(Link::Shm, &any).avoided(Link::Tcp, &any),
            Topology::Hosts(_) => traffic,
        };
    }
}

/// Dropping it ends the job. The fields drop in order: processes, files, the lock.
pub struct RunningJob {
    session: Session,
    directory: TempDir,
    description: String,
    deadline: Instant,
    _turn: Option<MutexGuard<'static, ()>>,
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
            String::from_utf8_lossy(&bytes).into_owned()
        };
        Outcome {
            command: self.description,
            status: in_time.then_some(status),
            stdout: read("stdout"),
            stderr: read("stderr"),
        }
    }
}
