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

/// Fails if anything is broken. `timeout` applies to each job.
pub fn examine(timeout: Duration) -> Result<(), Error> {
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
