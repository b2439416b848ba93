//! What a rank has found on one host, or why none could run there.

use std::collections::BTreeMap;
use std::time::Duration;

use super::answer::{self, remarks, values};
use crate::doctor::launch::Outcome;

pub const UNLIMITED: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Limit {
    pub soft: u64,
    pub hard: u64,
}

pub struct Host {
    pub name: String,
    /// The same for all names of one host.
    pub identity: String,
    /// As the components give it, which need not be of one release with the command.
    pub rucx: String,
    pub open_mpi: String,
    pub kernel: String,
    pub memlock: Limit,
    pub nofile: Limit,
    pub has_adapter: bool,
    /// By network device.
    pub mtus: BTreeMap<String, u32>,
}

pub struct Unfit {
    pub problem: String,
    pub fix: String,
}

impl Limit {
    fn parse(text: &str) -> Option<Self> {
        let number = |text: &str| match text {
            "unlimited" => Some(UNLIMITED),
            _ => text.parse().ok(),
        };
        let (soft, hard) = text.split_once(' ')?;
        Some(Self {
            soft: number(soft)?,
            hard: number(hard)?,
        })
    }
}

impl Host {
    pub fn read(name: &str, outcome: &Outcome, timeout: Duration) -> Result<Self, Unfit> {
        let found = Self::parse(name, outcome).filter(|_| answer::has_succeeded(outcome));
        found.ok_or_else(|| Unfit::explain(name, outcome, timeout))
    }

    fn parse(name: &str, outcome: &Outcome) -> Option<Self> {
        let value = |name| values(outcome, name).next();
        let (_, greeting) = remarks(outcome, "version ").next()?;
        let mtus = values(outcome, "mtu").filter_map(|text| {
            let (device, mtu) = text.split_once(' ')?;
            Some((device.to_owned(), mtu.parse().ok()?))
        });
        Some(Self {
            name: name.into(),
            identity: value("identity")?.into(),
            rucx: greeting.split(", rank ").next()?.into(),
            open_mpi: value("open-mpi")?.into(),
            kernel: value("kernel")?.into(),
            memlock: Limit::parse(value("memlock")?)?,
            nofile: Limit::parse(value("nofile")?)?,
            has_adapter: value("adapter").is_some(),
            mtus: mtus.collect(),
        })
    }
}

impl Unfit {
    fn explain(name: &str, outcome: &Outcome, timeout: Duration) -> Self {
        let install = format!("install this rucx on {name}, at the same path as here");
        let failure = answer::failure(outcome, timeout);
        let (problem, fix) = if let Some(file) = values(outcome, "missing").next() {
            (format!("it lacks rucx: there is no {file}"), install)
        } else if outcome.output.contains("usage: rucx-probe") {
            ("it has an older release of rucx".into(), install)
        } else if values(outcome, "reached").next().is_none() {
            // The remote shell says why, and then Open MPI, in a box, lists all that it might be.
            let (before_box, _) = outcome.output.split_once("-----").unwrap_or_default();
            let failure = match before_box.trim() {
                "" => failure,
                cause => {
                    let (status, output) = (outcome.status, cause.to_owned());
                    answer::failure(&Outcome { status, output }, timeout)
                }
            };
            let fix = format!(
                "see that `mpirun --host {name} true` works: the host must be up, let you in without a password, \
                 and have this Open MPI on its PATH"
            );
            (format!("it cannot be reached: mpirun {failure}"), fix)
        } else {
            let fix = format!("run `rucx doctor` on {name}");
            (
                format!("a job of one rank started there, but {failure}"),
                fix,
            )
        };
        Self { problem, fix }
    }
}
