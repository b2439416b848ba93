//! Where a job's ranks run, and which links lie between them.

use std::env;
use std::path::PathBuf;

use crate::{Link, stage};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Topology {
    /// One host, with the default links.
    #[default]
    Shm,
    /// One host, with TCP on loopback as the only link between ranks.
    Tcp,
    /// One host, with a Soft-RoCE device as the only link between ranks, as in `scripts/rxe-vm`.
    Verbs,
    /// Each host gets a block of consecutive ranks, so a ring crosses both links.
    Hosts(Lab),
}

impl Topology {
    /// The topology that `MPITEST_TOPOLOGY` names.
    pub fn chosen() -> Self {
        match env::var("MPITEST_TOPOLOGY").as_deref() {
            Err(_) | Ok("shm") => Self::Shm,
            Ok("tcp") => Self::Tcp,
            Ok("verbs") => Self::Verbs,
            Ok("hosts") => Self::Hosts(Lab::of(2)),
            Ok(other) => panic!("MPITEST_TOPOLOGY is shm, tcp, verbs or hosts, not {other}"),
        }
    }

    /// The link between the first rank and the last.
    pub fn link(&self) -> Link {
        match self {
            Self::Shm => Link::Shm,
            Self::Tcp | Self::Hosts(_) => Link::Tcp,
            Self::Verbs => Link::Verbs,
        }
    }

    pub(crate) fn default_ranks(&self) -> usize {
        match self {
            Self::Shm | Self::Tcp | Self::Verbs => 2,
            Self::Hosts(lab) => 2 * lab.hosts,
        }
    }

    /// The sizes of the blocks of consecutive ranks that can share memory.
    pub(crate) fn blocks(&self, ranks: usize) -> Vec<usize> {
        match self {
            Self::Shm => vec![ranks],
            Self::Tcp | Self::Verbs => vec![1; ranks],
            Self::Hosts(lab) => (0..lab.hosts)
                .map(|host| (ranks + lab.hosts - 1 - host) / lab.hosts)
                .collect(),
        }
    }
}

/// Hosts made by `scripts/netns-hosts`, for one job. Host `hI` has the address `10.88.R.I` on
/// `railR`. The launcher has a link of its own, so a job can still end when its rails are cut.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Lab {
    hosts: usize,
    rails: usize,
    /// The number of the first host with ranks.
    pub(crate) first: usize,
    preparations: Vec<String>,
}

impl Lab {
    /// So many hosts, joined by one rail.
    pub fn of(hosts: usize) -> Self {
        Self {
            hosts,
            rails: 1,
            first: 1,
            preparations: Vec::new(),
        }
    }

    pub fn rails(self, rails: usize) -> Self {
        Self { rails, ..self }
    }

    /// Gives the launcher a further host, `h1`, which runs no rank.
    pub fn launched_from_outside(self) -> Self {
        Self { first: 2, ..self }
    }

    fn last(&self) -> usize {
        self.first + self.hosts - 1
    }

    /// Runs a shell command on `h1`, in the shell that then becomes the launcher.
    pub fn after(mut self, command: &str) -> Self {
        self.preparations.push(command.into());
        self
    }

    /// Runs a shell command on every host, with the host's number in `$i`.
    pub fn after_on_each(self, command: &str) -> Self {
        assert!(!command.contains('\''));
        (1..=self.last()).fold(self, |lab, i| {
            lab.after(&format!("netns-hosts on h{i} sh -ec 'i={i}; {command}'"))
        })
    }

    /// Slows each rail of `h2` to a rate such as `100mbit`, so that data is always in flight.
    pub fn limited_to(self, rate: &str) -> Self {
        self.after(&format!("netns-hosts rate h2 {rate}"))
    }

    /// Leaves rucx to choose among all devices, the launcher's included.
    pub fn unconfigured(self) -> Self {
        self.after("unset UCX_NET_DEVICES OMPI_MCA_btl_tcp_if_include")
    }

    pub(crate) fn command() -> PathBuf {
        stage::workspace().join("scripts/netns-hosts")
    }

    /// The words that start a command in the lab, which ends by itself after so many seconds.
    pub(crate) fn wrapper(&self, seconds: u64) -> Vec<String> {
        let preparations = self.preparations.iter();
        let script: String = preparations.map(|line| format!("{line}; ")).collect();
        vec![
            "env".into(),
            format!("NETNS_HOSTS_RAILS={}", self.rails),
            format!("NETNS_HOSTS_TIMEOUT={seconds}"),
            Self::command().display().to_string(),
            self.last().to_string(),
            "sh".into(),
            "-ec".into(),
            format!(r#"PATH=$PATH:/usr/sbin:/sbin; {script}exec "$@""#),
            "sh".into(),
        ]
    }
}
