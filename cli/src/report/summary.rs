//! What every form of a report shows.

use std::path::Path;

use serde::Serialize;

use super::directory::{self, OtherJob};
use super::error::Error;
use super::findings::{self, Finding};
use super::job::Job;
use super::problems::Problems;
use super::units::{counted, names, percent, time};
use crate::ranks::describe;

#[derive(Serialize)]
pub struct Summary {
    pub directory: String,
    #[serde(flatten)]
    pub job: Job,
    pub findings: Vec<Finding>,
    pub is_complete: bool,
    problems: Problems,
    other_jobs: Vec<OtherJob>,
}

impl Summary {
    pub fn read(directory: &Path) -> Result<Self, Error> {
        let (files, other_jobs) = directory::choose(directory)?;
        let (job, problems) = files.read()?;
        Ok(Self {
            directory: files.directory.to_string_lossy().into(),
            findings: findings::find(&job),
            is_complete: job.has_all_ranks() && !problems.has_partial_files(),
            job,
            problems,
            other_jobs,
        })
    }

    pub fn headline(&self) -> String {
        let job = &self.job;
        let hosts = match Vec::from_iter(job.hosts.keys())[..] {
            [host] => names(&[host]),
            ref hosts => counted(hosts.len(), "host"),
        };
        let mut ranks = counted(job.size as usize, "rank");
        // The hosts and times are only those of the ranks that have files.
        if !job.has_all_ranks() {
            ranks = format!("{} of {ranks}", job.ranks.len());
        }
        format!(
            "{}: {ranks} on {hosts} for {}, {} of it inside communication",
            names(&job.programs),
            time(job.elapsed),
            percent(job.inside_share())
        )
    }

    /// What a reader must know before trusting the figures.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.problems.texts();
        let unfinished = self.job.ranks.iter().filter(|rank| !rank.has_finished);
        let unfinished: Vec<_> = unfinished.map(|rank| rank.rank).collect();
        if !unfinished.is_empty() {
            let ranks = describe(unfinished);
            warnings.push(format!(
                "{ranks} did not finish: killed, aborted or still running"
            ));
        }
        warnings
    }

    pub fn other_jobs(&self) -> Option<String> {
        let jobs = self.other_jobs.iter().map(|job| match job.is_readable {
            true => job.name.clone(),
            false => format!("{} (unreadable)", job.name),
        });
        let jobs: Vec<_> = jobs.collect();
        (!jobs.is_empty()).then(|| format!("Other jobs beside it: {}", names(&jobs)))
    }
}
