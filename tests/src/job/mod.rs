//! The description of a job, and the checks of its statistics.

mod command;
mod running;

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use self::command::{Launch, MCA_PREFIX, owned, settings_named};
use crate::turn::Company;
use crate::{
    Link, Linking, Outcome, Protocol, Route, Series, Topology, Traffic, Tuning, emulation, machine,
    memcheck, programs, substitute_pml,
};

pub use command::{Launcher, SAVINGS};
pub use running::RunningJob;

#[derive(Clone, Debug)]
#[must_use]
pub struct Job {
    launch: Launch,
    company: Company,
    timeout: Duration,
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
        let mut job = Self::of(program);
        job.launch.is_shmem = true;
        match substitute_pml() {
            Some(_) => job.on_stock_spml(),
            None => job,
        }
    }

    /// Two ranks a host of any program.
    pub fn of(program: impl Into<PathBuf>) -> Self {
        let job = Self {
            launch: Launch {
                program: program.into(),
                starts_quickly: true,
                ..Launch::default()
            },
            company: Company::Few,
            timeout: Duration::from_secs(60) * emulation::slowdown() * memcheck::slowdown(),
        };
        job.on(Topology::chosen()).param("stats", "1")
    }

    pub fn arg(mut self, arg: impl ToString) -> Self {
        self.launch.args.push(arg.to_string());
        self
    }

    pub fn ranks(mut self, ranks: usize) -> Self {
        self.launch.ranks = Some(ranks);
        self
    }

    /// Fixes the topology, whatever `MPITEST_TOPOLOGY` says. It resets `tls` and `devices`.
    pub fn on(mut self, topology: Topology) -> Self {
        for (name, value) in settings_named(MCA_PREFIX) {
            let name = &name[MCA_PREFIX.len()..];
            match topology {
                // The lab names its own interfaces, in the environment.
                Topology::Hosts(_) => self.launch.mca.remove(name),
                _ => self.launch.mca.insert(name.into(), value.into()),
            };
        }
        self.launch.topology = topology;
        match self.launch.topology {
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
        match self.launch.topology {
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
        self.launch.starts_quickly = false;
        self
    }

    /// Gives the launcher an option such as `--map-by node`.
    pub fn option(mut self, words: &[&str]) -> Self {
        self.launch.launcher_options.extend(owned(words));
        self
    }

    pub fn launcher(mut self, launcher: Launcher) -> Self {
        self.launch.launcher = launcher;
        self
    }

    pub fn mca(mut self, name: &str, value: &str) -> Self {
        self.launch.mca.insert(name.into(), value.into());
        self
    }

    /// Sets `pml_rucx_NAME`.
    pub fn param(self, name: &str, value: &str) -> Self {
        self.mca(&format!("pml_rucx_{name}"), value)
    }

    pub fn without_param(mut self, name: &str) -> Self {
        self.launch.mca.remove(&format!("pml_rucx_{name}"));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.launch.env.insert(name.into(), value.into());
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
            Route::Frames if self.launch.topology == Topology::Verbs => {
                self.param("single_copy", "off")
            }
            Route::Frames => self.param("direct_access", "off"),
            Route::StaticByFrames => self.param("share_static", "off"),
            Route::OnePeByFrames(pe) => self.env_of_rank(pe, "RUCX_DIRECT_ACCESS", "off"),
        }
    }

    /// For a job that the small heap of an emulated machine will not do for.
    pub fn with_default_heap(mut self) -> Self {
        self.launch.needs_default_heap = true;
        self
    }

    /// Sets a variable for one rank alone.
    pub fn env_of_rank(self, rank: usize, name: &str, value: &str) -> Self {
        let script =
            format!(r#"[ "$OMPI_COMM_WORLD_RANK" = {rank} ] && export {name}={value}; exec "$@""#);
        self.each_rank_inside(&["sh", "-c", &script, "sh"])
    }

    /// Asks for Open MPI's own SPML, without the hooks that crash 4.1.4 at exit.
    pub fn on_stock_spml(self) -> Self {
        let job = settings_named("UCX_").fold(self, |job, (name, value)| job.env(name, value));
        job.launcher(Launcher::Oshrun)
            .mca("spml", "ucx")
            .mca("opal_common_ucx_opal_mem_hooks", "0")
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
        self.option(Series::on_path().recovery_options)
    }

    /// Turns on Open MPI 5.0's fault tolerance: ranks outlive a dead one, and are told of it.
    pub fn with_ulfm(self) -> Self {
        self.option(&["--with-ft", "ulfm"])
    }

    /// Confines the job to this many cores without telling Open MPI.
    pub fn crowded_onto(mut self, cores: usize) -> Self {
        self.launch.unaware = true;
        let processors = machine::first_processors(cores);
        self.alone().inside(&["taskset", "-c", &processors])
    }

    /// Starts the launcher through a command such as `unshare --mount`.
    pub fn inside(mut self, wrapper: &[&str]) -> Self {
        self.launch.job_wrapper.extend(owned(wrapper));
        self
    }

    /// Starts each rank through a command.
    pub fn each_rank_inside(mut self, wrapper: &[&str]) -> Self {
        self.launch.rank_wrapper.extend(owned(wrapper));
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

    /// The link on which the last rank reaches the first.
    pub fn link(&self) -> Link {
        match self.launch.size() {
            1 => Link::Loopback,
            _ => self.launch.topology.link(),
        }
    }

    /// How many of several ranks reach the next one over each link.
    pub fn hops_round_a_ring(&self) -> [(Link, u64); 2] {
        let hosts = self.launch.hosts();
        let pairs = hosts.iter().zip(hosts.iter().cycle().skip(1));
        let local = pairs.filter(|(from, to)| from == to).count() as u64;
        let network = match self.launch.topology {
            Topology::Verbs => Link::Verbs,
            _ => Link::Tcp,
        };
        [(Link::Shm, local), (network, hosts.len() as u64 - local)]
    }

    /// Who maps whose heap on this route, and whose static data. Each has a character for each PE:
    /// the same letter for PEs that map each other, or `-`.
    pub fn sharing(&self, route: Route) -> [String; 2] {
        route.sharing(&self.launch.hosts())
    }

    pub fn start(&self) -> RunningJob {
        let timeout = env::var("MPITEST_TIMEOUT").map_or(self.timeout, |seconds| {
            Duration::from_secs(seconds.parse().expect("MPITEST_TIMEOUT is in seconds"))
        });
        RunningJob::start(self.launch.command(timeout), self.company, timeout)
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
        let job = self.clone().routed(route);
        let traffic = job.run().quiet_traffic();
        job.check_route(route, &traffic);
        self.check_links(&traffic);
        traffic
    }

    /// Asserts that the accesses of this job, which is [routed](Self::routed), took the route.
    #[track_caller]
    pub fn check_route(&self, route: Route, traffic: &Traffic) {
        let single_copy = self.launch.mca.get("pml_rucx_single_copy");
        let is_rdma = self.link() == Link::Verbs && single_copy.is_none_or(|value| value == "on");
        route.check(&self.launch.hosts(), self.link(), is_rdma, traffic);
    }

    /// Asserts that nothing took a path that the topology lacks.
    #[track_caller]
    fn check_links(&self, traffic: &Traffic) {
        let any = [Protocol::ALL, &[Protocol::Rma, Protocol::Rdma]].concat();
        traffic.avoided(Link::Tcp, &[Protocol::SingleCopy]);
        match self.launch.topology {
            Topology::Shm => traffic.avoided(Link::Tcp, &any),
            Topology::Tcp => traffic.avoided(Link::Shm, &any),
            Topology::Verbs => traffic.avoided(Link::Shm, &any).avoided(Link::Tcp, &any),
            Topology::Hosts(_) => traffic,
        };
    }
}
