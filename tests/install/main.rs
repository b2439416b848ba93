//! The scripts behind `make install` and `make test-ompi5`, over a mock of Open MPI. The modules test
//! how a user or a site takes an installation into use.

mod default;
mod switching;
mod user;
mod version;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

use tempfile::TempDir;

const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");
const GENERATED: &[&str] = &["opal_config.h", "oshmem_config.h", "shmem.h", "pmix.h"];
const SOURCES: &[&str] = &["ompi/mca/pml/pml.h", "oshmem/mca/spml/spml.h"];
const THREADS: &[&str] = &["opal/mca/threads/pthreads/threads_pthreads.h"];

/// A home directory with an empty cache, on a machine whose apt can fetch nothing.
struct OpenMpi {
    home: TempDir,
    version: &'static str,
}

impl OpenMpi {
    fn new(version: &'static str) -> Self {
        let home = TempDir::new().unwrap();
        Self { home, version }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    fn with(self, directory: &str, headers: &[&[&str]]) -> Self {
        for header in headers.concat() {
            let file = self.path(directory).join(header);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        self
    }

    fn with_source_tree(self, version: &str) -> Self {
        let ompi = self.with("source", &[SOURCES, THREADS]);
        fs::write(ompi.path("source/VERSION"), version).unwrap();
        ompi
    }

    fn script(&self, name: &str) -> Command {
        let path = format!("{PACKAGE}/install/mock:{}", env::var("PATH").unwrap());
        let mut command = Command::new(Path::new(PACKAGE).join("../scripts").join(name));
        command
            .env_clear()
            .env("PATH", path)
            .env("HOME", self.home.path())
            .env("INSTALL_PREFIX", self.path("prefix"))
            .env("MOCK_VERSION", self.version);
        command
    }
}

#[track_caller]
fn succeeds(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    output
}

#[track_caller]
fn fails_saying(command: &mut Command, pieces: &[&str]) {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    let is_clear = pieces.iter().all(|piece| message.contains(piece));
    assert!(!output.status.success() && is_clear, "{output:?}");
}

#[track_caller]
fn assert_directories(ompi: &OpenMpi, command: &mut Command, expected: &[&str]) {
    let listing = String::from_utf8(succeeds(command).stdout).unwrap();
    let found: Vec<_> = listing.lines().map(PathBuf::from).collect();
    let expected: Vec<_> = expected.iter().map(|name| ompi.path(name)).collect();
    assert_eq!(found, expected);
}

#[test]
fn an_unsupported_series_is_named() {
    let pieces = ["supports Open MPI 4.1 and 5.0", "6.0.0a1"];
    fails_saying(&mut OpenMpi::new("6.0.0a1").script("check-ompi"), &pieces);
}

#[test]
fn a_host_that_cannot_load_components_is_refused() {
    let ompi = OpenMpi::new("5.0.11");
    let mut check = ompi.script("check-ompi");
    fails_saying(check.env("MOCK_DLOPEN", "no"), &["dl support: no"]);
}

#[test]
fn a_host_without_openshmem_gets_a_notice() {
    let ompi = OpenMpi::new("4.1.4").with("mpi/include", &[GENERATED, SOURCES]);
    let output = succeeds(&mut ompi.script("check-ompi"));
    assert!(String::from_utf8_lossy(&output.stderr).contains("has no OpenSHMEM"));
    fails_saying(ompi.script("setup").arg("test"), &["has no OpenSHMEM"]);
}

#[test]
fn complete_headers_are_used_alone() {
    let ompi = OpenMpi::new("5.0.7").with("mpi/include", &[GENERATED, SOURCES, THREADS]);
    let mut headers = ompi.script("ompi-headers");
    assert_directories(&ompi, headers.env("OMPI_SOURCE", "/"), &["mpi/include"]);
}

#[test]
fn only_the_missing_headers_come_from_the_cache() {
    let ompi = OpenMpi::new("5.0.7")
        .with("mpi/include", &[GENERATED, SOURCES])
        .with(".cache/rucx/trixie-threads", &[THREADS]);
    let expected = ["mpi/include", ".cache/rucx/trixie-threads"];
    assert_directories(&ompi, &mut ompi.script("ompi-headers"), &expected);
}

#[test]
fn with_no_way_to_get_headers_a_source_tree_is_asked_for() {
    let ompi = OpenMpi::new("5.0.11");
    let pieces = ["opal_config.h", "OMPI_SOURCE=DIR"];
    fails_saying(&mut ompi.script("check-ompi"), &pieces);
    assert_eq!(fs::read_dir(ompi.path(".cache/rucx")).unwrap().count(), 0);
}

#[test]
fn a_source_tree_must_be_configured_unless_the_host_has_what_that_makes() {
    let ompi = OpenMpi::new("5.0.7").with_source_tree("major=5\nminor=0\n");
    let mut headers = ompi.script("ompi-headers");
    headers.env("OMPI_SOURCE", "~/source");
    fails_saying(&mut headers, &["opal_config.h", "./configure"]);
    let ompi = ompi.with("mpi/include", &[GENERATED]);
    assert_directories(&ompi, &mut headers, &["mpi/include", "source"]);
}

#[test]
fn a_source_tree_of_another_series_or_project_is_refused() {
    let ompi = OpenMpi::new("5.0.7").with_source_tree("major=4\nminor=1\n");
    let mut headers = ompi.script("ompi-headers");
    fails_saying(headers.env("OMPI_SOURCE", "~/source"), &["4.1", "5.0"]);
    fails_saying(headers.env("OMPI_SOURCE", "~"), &["not a source tree"]);
}

#[test]
fn both_series_share_a_prefix_and_uninstall_removes_both() {
    let ompi = OpenMpi::new("4.1.4");
    succeeds(&mut ompi.script("install"));
    succeeds(ompi.script("install").env("MOCK_VERSION", "5.0.11"));
    for series in ["4.1", "5.0"] {
        let component = format!("prefix/lib/rucx/openmpi-{series}/mca_pml_rucx.so");
        assert!(ompi.path(&component).exists());
    }
    for (file, start) in [
        ("man/man1/rucx.1", ".TH RUCX 1"),
        ("bash-completion/completions/rucx", "_rucx()"),
        ("fish/vendor_completions.d/rucx.fish", "complete -c rucx"),
        ("zsh/site-functions/_rucx", "#compdef rucx"),
    ] {
        let text = fs::read_to_string(ompi.path("prefix/share").join(file)).unwrap();
        assert!(text.lines().any(|line| line.starts_with(start)), "{file}");
    }
    succeeds(&mut ompi.script("uninstall"));
    let mut find = Command::new("find");
    find.arg(ompi.path("prefix"));
    let left = succeeds(find.args(["!", "-type", "d", "-o", "-name", "rucx"]));
    assert_eq!(String::from_utf8_lossy(&left.stdout), "");
}

#[test]
fn open_mpi_5_is_installed_until_that_succeeds_and_gets_a_compiler() {
    let ompi = OpenMpi::new("5.0.11");
    let mut command = ompi.script("with-ompi5");
    command.args(["printenv", "OMPI_CC"]);
    fails_saying(command.env("MOCK_STATUS", "1"), &["could not install"]);
    for _ in 0..2 {
        assert_eq!(succeeds(command.env("MOCK_STATUS", "0")).stdout, b"gcc\n");
    }
    let calls = fs::read_to_string(ompi.path("calls")).unwrap();
    assert_eq!(calls.lines().count(), 2);
}
