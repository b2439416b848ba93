//! What rucx tells of a job: its report, `rucx stall`, and the performance variables.

mod causes;
mod deadlocks;
mod records;
mod variables;

use std::process::{Command, Output};

use rucx_tests::{Job, stage};
use tempfile::TempDir;

fn rucx(args: &[&str]) -> Output {
    let mut command = Command::new("timeout");
    command.arg("60").arg(stage::rucx()).args(args);
    command.output().unwrap()
}

#[track_caller]
fn output_of(args: &[&str]) -> String {
    let output = rucx(args);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// The directory of a report.
struct Report(TempDir);

impl Report {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    fn of(&self, job: Job) -> Job {
        job.param("report", self.path())
    }

    fn text(&self) -> String {
        output_of(&["report", self.path()])
    }

    fn json(&self) -> serde_json::Value {
        serde_json::from_str(&output_of(&["report", "--json", self.path()])).unwrap()
    }
}
