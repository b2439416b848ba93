//! The findings, printed as they are made.

use std::fmt::Display;

use crate::error::Error;
use crate::output;

const VERDICT_WIDTH: usize = 9;

#[derive(Default)]
pub struct Report {
    broken: usize,
    unwritable: Option<Error>,
}

impl Report {
    pub fn ok(&mut self, subject: &str, text: impl Display) {
        self.print("ok", format!("{subject}: {text}"));
    }

    pub fn skipped(&mut self, subject: &str, reason: impl Display) {
        self.print("skipped", format!("{subject}: {reason}"));
    }

    /// Jobs work, but more slowly or not as the user means them to.
    pub fn warning(&mut self, subject: &str, text: impl Display, fix: impl Display) {
        self.print("warning", format!("{subject}: {text}\nfix: {fix}"));
    }

    /// Some jobs would fail.
    pub fn broken(&mut self, subject: &str, text: impl Display, fix: impl Display) {
        self.broken += 1;
        self.print("BROKEN", format!("{subject}: {text}\nfix: {fix}"));
    }

    pub fn error(&mut self, subject: &str, error: &Error) {
        let (problem, fix) = error.problem_and_fix();
        self.broken(subject, problem, fix);
    }

    fn print(&mut self, verdict: &str, text: String) {
        let text = text.replace('\n', &format!("\n{:VERDICT_WIDTH$}", ""));
        if let Err(error) = output::print(format!("{verdict:VERDICT_WIDTH$}{text}\n")) {
            self.unwritable = Some(error);
        }
    }

    pub fn conclude(self) -> Result<(), Error> {
        match (self.unwritable, self.broken) {
            (Some(error), _) => Err(error),
            (None, 0) => Ok(()),
            (None, count) => Err(Error::Broken(count)),
        }
    }
}
