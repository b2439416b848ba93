//! `rucx doctor`.

mod installation;
mod jobs;
mod launch;
mod network;
mod report;
mod search;
mod settings;

use std::time::Duration;

use self::report::Report;
use crate::error::Error;

#[derive(clap::Args)]
#[command(after_help = "\
The jobs have two ranks on this host, and use only shared memory and the loopback device.
The exit status is 1 if anything is broken. Warnings do not change it.")]
pub struct Options {
    /// The time after which a job counts as hung
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
}

/// Fails if anything is broken.
pub fn run(options: &Options) -> Result<(), Error> {
    let timeout = Duration::from_secs(options.timeout.into());
    let mut report = Report::default();
    let installation = installation::check(&mut report);
    let config = settings::check(&mut report, installation.as_ref());
    if let Some(installation) = &installation {
        let has_priority = config.as_ref().is_some_and(|config| config.priority > 0);
        search::check(&mut report, installation, has_priority);
    }
    if let Some(config) = &config {
        network::check(&mut report, config);
    }
    match installation.zip(config) {
        Some((installation, config)) => jobs::check(&mut report, &installation, &config, timeout),
        None => report.skipped("jobs", "they need what is broken above"),
    }
    report.conclude()
}
