//! `rucx doctor`.

mod hosts;
mod installation;
mod jobs;
mod launch;
mod network;
mod report;
mod search;
mod settings;

use std::time::Duration;

use clap::builder::{PathBufValueParser, TypedValueParser};

use self::hosts::Names;
use self::report::Report;
use crate::error::Error;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rucx doctor
  rucx doctor --host h1,h2,h3,h4
  rucx doctor --hostfile \"$PBS_NODEFILE\"

Without hosts, the jobs have two ranks on this host, and use only shared memory and the loopback device.
With them, mpirun starts a rank on each host, and then on pairs of them, which use the network for a moment.
The exit status is 1 if anything is broken. Warnings do not change it.")]
pub struct Options {
    /// Compare these hosts' versions, limits, routes, latency and bandwidth, and name the odd one
    #[arg(long, short = 'H', value_name = "H1,H2,...", num_args = 1.., value_hint = clap::ValueHint::Hostname)]
    host: Vec<Names>,

    /// The same for the hosts in one of Open MPI's hostfiles, or in a batch system's list of nodes
    #[arg(
        long,
        alias = "machinefile",
        value_name = "FILE",
        conflicts_with = "host"
    )]
    #[arg(value_parser = PathBufValueParser::new().try_map(hosts::file::read), value_hint = clap::ValueHint::FilePath)]
    hostfile: Option<Names>,

    /// The time after which a job counts as hung
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
}

/// Fails if anything is broken.
pub fn run(options: &Options) -> Result<(), Error> {
    let timeout = Duration::from_secs(options.timeout.into());
    let named = [&options.host, options.hostfile.as_slice()].concat();
    let mut report = Report::default();
    let installation = installation::check(&mut report);
    let config = settings::check(&mut report, installation.as_ref());
    if let Some(installation) = &installation {
        let has_priority = config.as_ref().is_some_and(|config| config.priority > 0);
        search::check(&mut report, installation, has_priority);
    }
    // This host may be a login node, whose network and limits are not those of the others.
    if let Some(config) = config.as_ref().filter(|_| named.is_empty()) {
        network::check(&mut report, config);
    }
    match installation.zip(config) {
        Some((installation, config)) if !named.is_empty() => {
            hosts::check(&mut report, &installation, &config, &named, timeout)
        }
        Some((installation, config)) => jobs::check(&mut report, &installation, &config, timeout),
        None => report.skipped("jobs", "they need what is broken above"),
    }
    report.conclude()
}
