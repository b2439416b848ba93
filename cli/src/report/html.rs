//! The report as one page that loads nothing.

use std::error::Error as Cause;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use minijinja::value::Serde;
use minijinja::{Environment, context};

use super::error::Error;
use super::findings::{Kind, ranks_of};
use super::job::Sent;
use super::summary::Summary;
use super::units::{bytes, count, names, percent, time};
use super::{charts, tables};

/// `--json` has the rest.
const MOST_ROWS: usize = 8;

fn render(summary: &Summary) -> Result<String, Box<dyn Cause>> {
    let job = &summary.job;
    let sent: Sent = job.ranks.iter().map(|rank| rank.sent).sum();
    let ranks = match job.has_all_ranks() {
        true => job.size.to_string(),
        false => format!("{} of {}", job.ranks.len(), job.size),
    };
    let figures = [
        ("Ranks", ranks),
        ("Hosts", job.hosts.len().to_string()),
        ("Elapsed", time(job.elapsed)),
        ("Inside communication", percent(job.inside_share())),
        ("Messages", count(sent.messages)),
        ("Sent", bytes(sent.bytes)),
    ];
    let late = ranks_of(&summary.findings, &[Kind::LateRank]);
    let context = context! {
        program => names(&job.programs),
        hosts => names(&Vec::from_iter(job.hosts.keys())),
        started => job.started.clone(),
        version => job.rucx_version.clone(),
        directory => summary.directory.clone(),
        other_jobs => summary.other_jobs(),
        figures => Serde(figures),
        warnings => Serde(summary.warnings()),
        is_complete => summary.is_complete,
        findings => Serde(&summary.findings),
        time => charts::time_by_rank(job)?,
        awaited => charts::awaited(job, &late)?,
        has_late_ranks => !late.is_empty(),
        ranks_per_bar => charts::ranks_per_bar(job),
        matrix => charts::matrix(job)?,
        ranks_per_bin => job.matrix.ranks_per_bin,
        messages => charts::sizes(job, |sent| sent.messages)?,
        bytes => charts::sizes(job, |sent| sent.bytes)?,
        tables => Serde(tables::all(job, MOST_ROWS)),
    };
    // The name's ending turns escaping on.
    Ok(Environment::new().render_named_str("page.html", include_str!("page.html"), context)?)
}

pub fn write(summary: &Summary, path: &Path) -> Result<(), Error> {
    let failed = |cause: io::Error| match cause.kind() {
        io::ErrorKind::AlreadyExists => Error::PageExists(path.into()),
        _ => Error::Page(path.into(), cause),
    };
    let page = render(summary).map_err(|cause| failed(io::Error::other(cause.to_string())))?;
    let mut file = File::create_new(path).map_err(failed)?;
    file.write_all(page.as_bytes()).map_err(|cause| {
        // Half a page would stand in the way of the next try. The first error is the one to tell.
        let _ = fs::remove_file(path);
        failed(cause)
    })
}
