//! `rucx info`, `rucx doctor` and `rucx compare`, with the staged components and the Open MPI on `PATH`.

mod compare;
mod doctor;
mod doctor_hosts;
mod info;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use rucx_tests::{SAVINGS, stage};
use tempfile::TempDir;

const PARAMETER_FILE: &str = ".openmpi/mca-params.conf";

/// Somebody with an empty home directory, whose `bin` comes first on `PATH`.
struct User {
    home: TempDir,
    rucx: PathBuf,
}

impl User {
    fn new() -> Self {
        Self {
            home: TempDir::new().unwrap(),
            rucx: stage::rucx(),
        }
    }

    fn path(&self, name: &str) -> String {
        self.home.path().join(name).to_str().unwrap().to_owned()
    }

    /// Writes an executable file.
    fn with(self, name: &str, text: &str) -> Self {
        let file = self.path(name);
        fs::create_dir_all(Path::new(&file).parent().unwrap()).unwrap();
        fs::write(&file, text).unwrap();
        fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    fn rucx(&self, variables: &[(&str, &str)], args: &str) -> Command {
        let path = format!("{}:{}", self.path("bin"), env::var("PATH").unwrap());
        let assignments = (variables.iter()).map(|(name, value)| format!("{name}={value}"));
        let mut command = Command::new("timeout");
        command
            .env_clear()
            .envs(env::vars_os().filter(|(name, _)| name == "LD_LIBRARY_PATH"))
            .envs(["HOME", "TMPDIR"].map(|name| (name, self.home.path())))
            .env("PATH", path)
            .envs(SAVINGS)
            .current_dir(self.home.path())
            .args(["-k", "5", "200", "env"])
            .args(assignments)
            .arg(&self.rucx)
            .args(args.split(' '));
        command
    }
}
