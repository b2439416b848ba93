//! Somebody with an empty home directory and a private `etc` of Open MPI, who types lines of shell.

use std::path::PathBuf;
use std::process::{Command, Output};
use std::{env, fs};

use rucx_tests::{SAVINGS, Series, machine, stage};
use tempfile::TempDir;

pub const USER_FILE: &str = ".openmpi/mca-params.conf";
pub const SITE_FILE: &str = "etc/openmpi-mca-params.conf";

/// No test may write to the machine's own `etc`.
const GUARD: &str = r#"case $(ompi_info --path sysconfdir) in *"$HOME/etc") ;; *) exit 99 ;; esac"#;

pub struct User {
    home: TempDir,
}

impl User {
    pub fn new() -> Self {
        let home = TempDir::new().unwrap();
        for directory in [".openmpi", "etc"] {
            fs::create_dir(home.path().join(directory)).unwrap();
        }
        Self { home }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn with(self, name: &str, text: &str) -> Self {
        fs::write(self.path(name), text).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn tries(&self, line: &str) -> Output {
        let bin = stage::rucx().with_file_name("");
        let components = bin.join(format!("../lib/rucx/openmpi-{}", Series::on_path().name));
        let lines = include_str!("../../scripts/lib/launch.env").lines();
        let settings =
            lines.filter_map(|line| line.split_once('=').filter(|_| !line.starts_with('#')));
        let mut command = Command::new("timeout");
        command
            .env_clear()
            .envs(env::vars_os().filter(|(name, _)| name == "LD_LIBRARY_PATH"))
            .envs(settings.chain(SAVINGS))
            .env(
                "PATH",
                format!("{}:{}", bin.display(), env::var("PATH").unwrap()),
            )
            .env("HOME", self.home.path())
            .env("OPAL_SYSCONFDIR", self.path("etc"))
            .env("COMPONENTS", components)
            .current_dir(self.home.path())
            .args(["-k", "5", "120", "sh", "-ec", &format!("{GUARD}\n{line}")]);
        let mut output = command.output().unwrap();
        // conda-forge's own `etc` hides that its CUDA components cannot be loaded.
        let errors = String::from_utf8_lossy(&output.stderr);
        let lines = errors.split_inclusive('\n');
        let kept: String = lines
            .filter(|line| !line.contains("libcuda.so.1"))
            .collect();
        output.stderr = kept.into();
        output
    }

    /// The line must succeed and print no error.
    #[track_caller]
    pub fn runs(&self, line: &str) -> String {
        let output = self.tries(line);
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn fails(&self, line: &str, pieces: &[&str]) {
        let output = self.tries(line);
        let message = String::from_utf8_lossy(&output.stderr);
        let is_clear = pieces.iter().all(|piece| message.contains(piece));
        assert!(output.status.code() == Some(1) && is_clear, "{output:?}");
    }

    /// Whether rucx carried the data of a job, which must succeed without a warning.
    #[track_caller]
    pub fn job_uses_rucx(&self, launcher: &str, api: &str) -> bool {
        let output = self.tries(&job(launcher, api));
        let text = String::from_utf8_lossy(&output.stderr);
        let is_quiet = text.lines().all(|line| line.contains("] stats: "));
        assert!(output.status.success() && is_quiet, "{output:?}");
        text.contains(if api == "shmem" {
            "stats: link=mapped"
        } else {
            "stats: link=shm"
        })
    }
}

/// A line that starts two ranks of `rucx doctor`'s program for `mpi` or `shmem`. The launcher takes the
/// shell's place, so that the time limit reaches it.
pub fn job(launcher: &str, api: &str) -> String {
    let listing =
        machine::output_of(Command::new("ompi_info").args(["--path", "libdir", "--parsable"]));
    let libraries = listing.trim().trim_start_matches("path:libdir:");
    format!(
        r#"exec env RUCX_STATS=1 {launcher} --oversubscribe -n 2 "$COMPONENTS/rucx-probe" {api} '{libraries}'"#
    )
}
