//! One way to run the job, and how it has fared.

use std::process::Command;

pub struct Contender {
    pub name: &'static str,
    /// `None` once it is out of the contest.
    command: Option<Command>,
    /// In seconds.
    pub times: Vec<f64>,
    /// Why it is out, as the rest of a sentence that starts with its name.
    pub absence: Option<String>,
    /// Whether its ranks have said that they run on it.
    pub is_confirmed: bool,
    /// Whether each of its ranks has seemed to be alone, without proof.
    pub may_be_separate_jobs: bool,
}

impl Contender {
    pub fn new(name: &'static str, command: Result<Command, String>) -> Self {
        Self {
            name,
            absence: command.as_ref().err().cloned(),
            command: command.ok(),
            times: Vec::new(),
            is_confirmed: false,
            may_be_separate_jobs: false,
        }
    }

    pub fn is_in(&self) -> bool {
        self.command.is_some()
    }

    pub fn drop_out(&mut self, reason: String) {
        (self.command, self.absence) = (None, Some(reason));
    }

    /// A copy, so that what one run adds does not stay for the next.
    pub fn command(&self) -> Option<Command> {
        let model = self.command.as_ref()?;
        let mut command = Command::new(model.get_program());
        command.args(model.get_args());
        for (name, value) in model.get_envs() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        Some(command)
    }
}
