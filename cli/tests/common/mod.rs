//! A private installation of the command, with an empty file for a component.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

pub const MOCKS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mock");

pub struct Install {
    pub home: TempDir,
    pub rucx: PathBuf,
    pub components: String,
}

impl Install {
    pub fn named(prefix: &str) -> Self {
        let scratch = fs::canonicalize(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let home = TempDir::new_in(scratch).unwrap();
        let prefix = home.path().join(prefix);
        let components = prefix.join("lib/rucx/openmpi-4.1");
        fs::create_dir_all(&components).unwrap();
        fs::write(components.join("mca_pml_rucx.so"), "").unwrap();
        fs::create_dir(prefix.join("bin")).unwrap();
        let rucx = prefix.join("bin/rucx");
        // A copy could still be open for writing in another test's child, and fail to start.
        fs::hard_link(env!("CARGO_BIN_EXE_rucx"), &rucx).unwrap();
        Self {
            home,
            rucx,
            components: components.to_str().unwrap().to_owned(),
        }
    }

    /// `program` under a time limit, with `variables` and little else in its environment.
    pub fn command(&self, variables: &[(&str, &str)], program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("timeout");
        command
            .env_clear()
            .envs(env::vars_os().filter(|(name, _)| name == "PATH" || name == "LD_LIBRARY_PATH"))
            .env("HOME", self.home.path())
            .current_dir(self.home.path())
            .args(["-k", "5", "60", "env"])
            .args(
                variables
                    .iter()
                    .map(|(name, value)| format!("{name}={value}")),
            )
            .arg(program);
        command
    }

    /// The component path of a user who has set none.
    pub fn default_path(&self) -> String {
        format!("SYSTEM_DEFAULT:{}:USER_DEFAULT", self.components)
    }
}

/// The lines that a command prints; it must succeed, and print nothing on standard error.
#[track_caller]
pub fn lines(command: &mut Command) -> Vec<String> {
    let output = command.output().unwrap();
    // Open MPI prints this whenever its remote shell has started before it could set the group.
    let is_hosts_race = |line: &str| line.contains("plm:rsh: Warning: setpgid");
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && stderr.lines().all(is_hosts_race),
        "{output:?}"
    );
    String::from_utf8(output.stdout)
        .unwrap()
        .lines()
        .map(String::from)
        .collect()
}
