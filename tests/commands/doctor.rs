//! What `rucx doctor` finds on sound and on faulty installations.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use rucx_tests::{Series, machine, stage};

use crate::{PARAMETER_FILE, User};

const COMPONENT_PATH: &str = "OMPI_MCA_mca_base_component_path";

/// Each finding, with the lines that belong to it.
pub struct Findings(pub Vec<String>);

impl Findings {
    /// Asserts that every fault has a fix, and that the exit status says whether one is broken.
    #[track_caller]
    pub fn of(mut doctor: Command) -> Self {
        let output = doctor.output().unwrap();
        let text = String::from_utf8_lossy(&output.stdout).replace("\n ", " ");
        let findings = Self(text.lines().map(String::from).collect());
        for finding in &findings.0 {
            let is_fault = finding.starts_with("BROKEN") || finding.starts_with("warning");
            assert_eq!(finding.contains(" fix: "), is_fault, "{finding}");
        }
        let status = i32::from(!findings.is_sound());
        assert_eq!(output.status.code(), Some(status), "{output:?}");
        findings
    }

    fn is_sound(&self) -> bool {
        !self.0.iter().any(|finding| finding.starts_with("BROKEN"))
    }

    #[track_caller]
    pub fn has(&self, verdict: &str, pieces: &[&str]) -> &Self {
        let fits = |finding: &String| {
            finding.starts_with(verdict) && pieces.iter().all(|piece| finding.contains(piece))
        };
        assert!(
            self.0.iter().any(fits),
            "no {verdict} {pieces:?} in {:#?}",
            self.0
        );
        self
    }
}

pub fn series_directory() -> String {
    format!("lib/rucx/openmpi-{}", Series::on_path().name)
}

/// A user whose `mpirun` is the real one for `--version`, and otherwise runs this line of shell.
pub fn with_mpirun(script: &str) -> User {
    let real = r#"PATH=${PATH#*:}; [ "$1" != --version ] || exec mpirun --version"#;
    User::new().with("bin/mpirun", &format!("#!/bin/sh\n{real}\n{script}\n"))
}

/// A user with an installation of their own, whose files are links to the staged ones.
fn with_own_installation() -> User {
    let mut user = User::new().with("prefix/bin/.keep", "");
    let staged = stage::rucx().with_file_name("..").join(series_directory());
    let own = Path::new(&user.path("prefix")).join(series_directory());
    fs::create_dir_all(&own).unwrap();
    for file in fs::read_dir(staged).unwrap().map(Result::unwrap) {
        symlink(file.path(), own.join(file.file_name())).unwrap();
    }
    user.rucx = user.path("prefix/bin/rucx").into();
    // A copy of our own could still be open for writing in another test's child, and fail to start.
    let copied = Command::new("cp")
        .arg(stage::rucx())
        .arg(&user.rucx)
        .status();
    assert!(copied.unwrap().success());
    user
}

#[test]
fn a_sound_installation_passes_whatever_the_site_prefers() {
    // mpirun would refuse to start on either the host file or the allocation.
    let site = [
        ("OMPI_MCA_pml", "ucx"),
        ("OMPI_MCA_orte_default_hostfile", "/no/such"),
        ("PRTE_MCA_prte_default_hostfile", "/no/such"),
        ("SLURM_JOBID", "1"),
    ];
    let findings = Findings::of(User::new().rucx(&site, "doctor --timeout 60"));
    assert!(findings.is_sound(), "{:#?}", findings.0);
    for subject in [
        "search path",
        "MPI job on shm",
        "MPI job on tcp",
        "OpenSHMEM job",
    ] {
        findings.has("ok", &[subject]);
    }
    if machine::has_cross_memory_attach() {
        findings.has("ok", &["cross-memory attach"]);
    }
}

#[test]
fn what_jobs_survive_is_only_a_warning() {
    let denial = "#include <errno.h>
        long process_vm_readv(void) { errno = EPERM; return -1; }
        long process_vm_writev(void) { errno = EPERM; return -1; }";
    let user = User::new().with("deny.c", denial).with(
        PARAMETER_FILE,
        "pml_rucx_devices = lo\r\npml_rucx_slep = 0\r\n",
    );
    let (source, library) = (user.path("deny.c"), user.path("deny.so"));
    let mut compiler = Command::new("gcc");
    compiler.args(["-shared", "-fPIC", &source, "-o", &library]);
    assert!(compiler.status().unwrap().success());
    let ours = stage::rucx().with_file_name("..").join(series_directory());
    let path = format!("SYSTEM_DEFAULT:/no/such:{}", ours.display());
    let variables = [("LD_PRELOAD", library.as_str()), (COMPONENT_PATH, &path)];

    let findings = Findings::of(user.rucx(&variables, "doctor --timeout 60"));
    assert!(findings.is_sound(), "{:#?}", findings.0);
    findings
        .has("warning", &["/no/such does not exist"])
        .has("warning", &["pml_rucx_slep", "pml_rucx_sleep"])
        .has("warning", &["Windows line ends", "sed -i"])
        .has("warning", &["confined to this host", "only lo"])
        .has("warning", &["cross-memory attach: denied"]);
}

#[test]
fn a_job_that_rucx_did_not_carry_is_broken() {
    let variables = [("UCX_NET_DEVICES", "absent0"), ("OMPI_MCA_pml", "rucx")];
    Findings::of(with_mpirun("true").rucx(&variables, "doctor"))
        .has("BROKEN", &["rucx sent nothing"])
        .has("BROKEN", &["devices=absent0", "this host has", "lo"])
        .has("BROKEN", &["plain mpirun cannot find", "rucx env"]);
}

#[test]
fn a_job_that_hangs_is_ended() {
    let user = with_mpirun(r#"case $* in *ob1*) ;; *) echo $$ >pid; exec sleep 100 ;; esac"#);
    let findings = Findings::of(user.rucx(&[], "doctor --timeout 1"));
    findings.has("BROKEN", &["did not end within 1 s"]);
    // On a busy machine the limit may pass before the script starts.
    if let Ok(pid) = fs::read_to_string(user.path("pid")) {
        assert!(pid.is_empty() || !Path::new("/proc").join(pid.trim()).exists());
    }
}

#[test]
fn a_failure_is_quoted_and_laid_at_the_right_door() {
    for (script, pieces) in [
        (
            "echo no slots >&2; exit 1",
            ["> no slots", "fails without rucx too"],
        ),
        (
            "case $* in *ob1*) ;; *) exit 7 ;; esac",
            ["status: 7", "works without rucx"],
        ),
        (
            "echo noise; echo 'rucx[1]: why'; exit 1",
            ["> rucx[1]: why", "this message names"],
        ),
    ] {
        Findings::of(with_mpirun(script).rucx(&[], "doctor")).has("BROKEN", &pieces);
    }
}

#[test]
fn bad_parameters_are_broken() {
    Findings::of(User::new().rucx(&[("RUCX_TLS", "shn")], "doctor"))
        .has("BROKEN", &["RUCX_TLS", "self, shm"])
        .has("skipped", &["jobs"]);
    Findings::of(with_mpirun("true").rucx(&[("RUCX_TLS", "self")], "doctor"))
        .has("BROKEN", &["tls=self leaves out tcp"]);
}

#[test]
fn a_missing_foreign_or_mixed_open_mpi_is_broken() {
    Findings::of(User::new().rucx(&[("PATH", "/nonexistent")], "doctor")).has(
        "BROKEN",
        &["mpirun is not on PATH", "fix: install Open MPI"],
    );
    for (program, banner, finding) in [
        ("bin/mpirun", "HYDRA build details", "not Open MPI's"),
        ("bin/mpirun", "mpirun (Open MPI) 3.1.6", "is 3.1.6"),
        (
            "bin/ompi_info",
            "Open MPI v3.1.6",
            "mixes two installations",
        ),
    ] {
        let user = User::new().with(program, &format!("#!/bin/sh\necho '{banner}'\n"));
        Findings::of(user.rucx(&[], "doctor")).has("BROKEN", &[finding]);
    }
}

#[test]
fn a_damaged_installation_is_broken() {
    let user = with_own_installation();
    let file = |name| user.path(&format!("prefix/{}/{name}", series_directory()));
    fs::remove_file(file("mca_pml_rucx.so")).unwrap();
    fs::write(file("mca_pml_rucx.so"), "not a library").unwrap();
    Findings::of(user.rucx(&[], "doctor")).has("BROKEN", &["cannot load the components"]);
    fs::remove_file(file("mca_atomic_rucx.so")).unwrap();
    Findings::of(user.rucx(&[], "doctor")).has("BROKEN", &["mca_atomic_rucx.so is missing"]);
}

#[test]
fn components_that_lack_a_parameter_are_of_another_release() {
    let script = "#!/bin/sh\nPATH=${PATH#*:}; ompi_info \"$@\" | grep -v pml_rucx_sleep:\n";
    Findings::of(
        User::new()
            .with("bin/ompi_info", script)
            .rucx(&[], "doctor"),
    )
    .has("BROKEN", &["another release", "install rucx again"]);
}

#[test]
fn a_priority_that_cannot_apply_is_a_warning() {
    Findings::of(with_mpirun("true").rucx(&[("RUCX_PRIORITY", "60")], "doctor"))
        .has("warning", &["takes another PML", "rucx env"]);
}

#[test]
fn another_rucx_on_the_search_path_is_named() {
    let user = with_mpirun("true").with(".openmpi/components/mca_pml_rucx.so", "");
    Findings::of(user.rucx(&[], "doctor")).has("warning", &["the rucx in", ".openmpi/components"]);
    Findings::of(user.rucx(&[(COMPONENT_PATH, "/site")], "doctor"))
        .has("warning", &["leaves out Open MPI's own components"]);
}
