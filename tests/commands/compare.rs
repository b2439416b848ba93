//! `rucx compare`, with tiny jobs and with a stand-in for mpirun. No test here depends on a time.

use std::fs::{self, File};
use std::io::{Seek, SeekFrom};
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rucx_tests::{Linking, machine, programs, stage};
use rustix::process::{Pid, Signal, kill_process};

use crate::doctor::with_mpirun;
use crate::{PARAMETER_FILE, User};

const ON_LOOPBACK: [(&str, &str); 3] = [
    ("OMPI_MCA_pml_rucx_devices", "lo"),
    ("OMPI_MCA_btl_tcp_if_include", "lo"),
    ("UCX_NET_DEVICES", "lo"),
];
const TWO_RANKS: &str = "--allow-run-as-root --oversubscribe --bind-to none -n 2";

struct Printed {
    status: Option<i32>,
    /// Standard output, and then standard error.
    text: String,
}

impl From<Output> for Printed {
    fn from(output: Output) -> Self {
        Self {
            status: output.status.code(),
            text: String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into(),
        }
    }
}

impl Printed {
    fn by(mut command: Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    fn assert(&self, status: i32, pieces: &[&str]) {
        assert_eq!(self.status, Some(status), "{}", self.text);
        for piece in pieces {
            assert!(self.text.contains(piece), "no {piece:?} in:\n{}", self.text);
        }
    }

    /// Such as `rucx 2, ob1 1`.
    fn runs(&self) -> String {
        let rows = self.text.lines().skip(1).take_while(|row| !row.is_empty());
        let starts = rows.map(|row| Vec::from_iter(row.split_whitespace().take(2)).join(" "));
        Vec::from_iter(starts).join(", ")
    }
}

/// A user whose mpirun notes in `turns` the PML that it is given, and runs `script` with that in `$pml`.
fn with_mock(script: &str) -> User {
    with_mpirun(&format!(
        r#"for word; do [ "$last" != pml ] || pml=$word; last=$word; done
        printf '%s ' "$pml" >>turns
        echo "select: component $pml selected" >&2
        {script}"#
    ))
}

/// The same with an `ompi_info` whose listing lacks these lines.
fn without(user: User, lines: &str) -> User {
    let script = format!("#!/bin/sh\nPATH=${{PATH#*:}}; ompi_info \"$@\" | grep -Ev '{lines}'\n");
    user.with("bin/ompi_info", &script)
}

#[track_caller]
fn read(user: &User, name: &str) -> String {
    String::from_utf8_lossy(&fs::read(user.path(name)).expect(name)).into()
}

#[track_caller]
fn await_that(what: &str, condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(100);
    while !condition() {
        assert!(
            Instant::now() < deadline,
            "it never came to pass that {what}"
        );
        thread::sleep(Duration::from_millis(10));
    }
}

/// A process that has ended may still wait to be reaped.
#[track_caller]
pub fn assert_gone(pid: &str) {
    let status = Path::new("/proc").join(pid.trim()).join("status");
    let is_gone = || fs::read_to_string(&status).map_or(true, |text| text.contains("zombie"));
    await_that("the job's process had ended", is_gone);
}

fn has_ucx() -> bool {
    let listing = machine::output_of(&mut Command::new("ompi_info"));
    machine::require(listing.contains("pml: ucx"), "Open MPI's ucx PML")
}

/// The parameter file of somebody whose every job is rucx's.
fn devoted_to_rucx() -> (User, Vec<(&'static str, &'static str)>) {
    let file = "pml_rucx_priority = 90\npml_rucx_stats = 1\nosc = rucx\nmpool = rucx\nspml = rucx\nsshmem = rucx\n";
    let variables = stage::exports().chain(ON_LOOPBACK).chain([
        ("OMPI_MCA_pml", "rucx"),
        ("OMPI_MCA_coll", "rucx,basic,libnbc,self"),
        ("OMPI_MCA_atomic", "rucx"),
    ]);
    (User::new().with(PARAMETER_FILE, file), variables.collect())
}

#[test]
fn each_contender_runs_the_job_itself_though_rucx_is_the_default() {
    if !has_ucx() {
        return;
    }
    let (user, variables) = devoted_to_rucx();
    let user = user.with("input", "the shell's\nthe job's\n");
    let program = programs::mpi("compared");
    let line = format!(
        "compare --rounds 2 -- mpirun {TWO_RANKS} --mca pml ob1 {}",
        program.display()
    );
    let mut input = File::open(user.path("input")).unwrap();
    input.seek(SeekFrom::Start(12)).unwrap();
    let mut command = user.rucx(&variables, &line);
    command.stdin(input);

    let printed = Printed::by(command);
    printed.assert(
        0,
        &[
            "runs 6 times",
            "No verdict on rucx and ucx: it takes 5 rounds",
        ],
    );
    assert_eq!(printed.runs(), "rucx 2, ob1 2, ucx 2");
    assert!(
        !printed.text.contains("no rank confirmed"),
        "{}",
        printed.text
    );
    for name in ["rucx", "ob1", "ucx"] {
        let kept = |round, stream| read(&user, &format!("rucx-compare-1/{round}-{name}.{stream}"));
        assert!(kept(1, "err").contains(&format!("component {name} selected")));
        assert!(!kept(2, "err").contains("select: "));
        for round in [1, 2] {
            assert_eq!(kept(round, "out"), "2 ranks read the job's\n");
            for work in ["stats: collective=", "stats: window="] {
                assert_eq!(
                    kept(round, "err").contains(work),
                    name == "rucx",
                    "{name} {work}"
                );
            }
        }
    }
}

#[test]
fn an_openshmem_job_has_only_ucx_for_a_peer() {
    if !machine::has_stock_spml() {
        return;
    }
    let (user, variables) = devoted_to_rucx();
    let program = programs::shmem("basic", Linking::Pie);
    let line = format!(
        "compare --rounds 1 {TWO_RANKS} {} silence",
        program.display()
    );
    let printed = Printed::by(user.rucx(&variables, &line));
    printed.assert(0, &["runs 2 times (rucx, ucx)", "needs --rounds 4"]);
    assert_eq!(printed.runs(), "rucx 1, ucx 1");
    for name in ["rucx", "ucx"] {
        let said = read(&user, &format!("rucx-compare-1/1-{name}.err"));
        assert!(said.contains(&format!(
            "spml_base_select() select: component {name} selected"
        )));
    }
}

#[test]
fn a_script_that_chooses_the_pml_is_found_out() {
    let script = format!(
        "OMPI_MCA_pml=ob1 exec '{}'",
        programs::mpi("compared").display()
    );
    let user = without(User::new().with("job", &script), ":pml:ucx:");
    let printed = Printed::by(user.rucx(&ON_LOOPBACK, &format!("compare {TWO_RANKS} sh job")));
    printed.assert(
        1,
        &[
            "rucx was asked for, but the job ran on ob1",
            "ucx is absent: this Open MPI has no pml/ucx",
            "did not work both with rucx and with a peer",
        ],
    );
    assert_eq!(printed.runs(), "ob1 1");
}

#[test]
fn the_order_rotates_and_everything_is_kept() {
    if !has_ucx() {
        return;
    }
    let user = with_mock(r#"printf '%s\n' "$word""#).with("rucx-compare-1/old", "kept");
    let mut command = user.rucx(&[("UCX_TLS", "tcp")], "compare -- ./app");
    command.arg("a b; $(c)").stdin(Stdio::piped());
    let printed = Printed::by(command);
    printed.assert(
        0,
        &[
            "runs 18 times",
            "UCX_TLS=tcp binds only ucx and rucx",
            "a pipe can be read only once",
        ],
    );
    assert!(!printed.text.contains("No verdict") && !printed.text.contains(['\r', '\x1b']));
    assert_eq!(printed.runs(), "rucx 6, ob1 6, ucx 6");
    assert!(
        read(&user, "turns").starts_with("rucx ob1 ucx ob1 ucx rucx ucx rucx ob1 rucx ucx ob1")
    );

    let kept = |name| read(&user, &format!("rucx-compare-2/{name}"));
    assert_eq!(kept("6-ucx.out"), "a b; $(c)\n");
    assert_eq!(kept("times.csv").lines().count(), 1 + 18);
    assert!(printed.text.starts_with(&kept("summary.txt")));
    assert_eq!(read(&user, "rucx-compare-1/old"), "kept");
}

#[test]
fn a_sites_exclusions_and_the_lines_choices_give_way() {
    if !has_ucx() {
        return;
    }
    let user = with_mock(r#"echo "$*""#).with(PARAMETER_FILE, "pml = ^ucx\nosc = ^ucx,pt2pt,sm\n");
    let line = "compare --rounds 1 -- mpirun -x OMPI_MCA_pml=cm --mca opal_common_ucx_tls rc ./app";
    Printed::by(user.rucx(&[("UCX_ZCOPY_THRESH", "1")], line)).assert(0, &[]);
    for (name, pieces) in [
        ("rucx", &["--mca pml rucx ", "OMPI_MCA_pml=rucx "][..]),
        ("ob1", &["OMPI_MCA_pml=ob1 ", "--mca osc ^rucx,ucx,sm "]),
        ("ucx", &["OMPI_MCA_pml=ucx ", "--mca osc ^rucx,sm "]),
        ("ucx", &["pml_ucx_devices any ", "opal_common_ucx_tls any "]),
    ] {
        let args = read(&user, &format!("rucx-compare-1/1-{name}.out"));
        assert!(pieces.iter().all(|piece| args.contains(piece)), "{args}");
    }
    let commands = read(&user, "rucx-compare-1/commands.txt");
    assert!(
        commands
            .lines()
            .last()
            .unwrap()
            .contains("UCX_ZCOPY_THRESH")
    );
}

#[test]
fn a_peer_that_fails_is_named_and_the_others_go_on() {
    if !has_ucx() {
        return;
    }
    let user = with_mock(
        r#"[ "$pml" != ob1 ] || [ ! -e out/2-ob1.err ] || { echo no route >&2; exit 3; }"#,
    );
    let printed = Printed::by(user.rucx(&[], "compare --rounds 4 --output out ./app"));
    printed.assert(
        0,
        &["ob1 failed in round 2, with exit status: 3; see out/2-ob1.err\n  > no route"],
    );
    assert_eq!(printed.runs(), "rucx 4, ob1 1, ucx 4");
    let verdicts = printed.text.split("\n\n").nth(1).unwrap();
    assert!(
        verdicts.contains(" ucx: ")
            && !verdicts.contains("ob1")
            && !verdicts.contains("No verdict")
    );
}

/// For [`with_mock`]: as ob1 in round 2, it hangs, and on SIGTERM leaves a rank behind.
const HANG: &str = r#"[ "$pml" = ob1 ] && [ -e rucx-compare-1/2-ob1.err ] || exit 0
    trap exit TERM; sleep 200 & echo $! $PPID >new; mv new pids; wait"#;

#[test]
fn a_peer_that_hangs_is_ended() {
    let user = without(with_mock(HANG), ":pml:ucx:");
    let printed = Printed::by(user.rucx(&[], "compare --timeout 3 ./app"));
    printed.assert(1, &["ob1 did not end within 3 s (--timeout) in round 2"]);
    assert_eq!(printed.runs(), "rucx 2, ob1 1");
    assert_gone(read(&user, "pids").split(' ').next().unwrap());
}

#[test]
fn ctrl_c_ends_the_job_and_prints_what_is_known() {
    let mut user = without(with_mock(HANG), ":pml:ucx:");
    // A shell starts its background jobs, as the tests may be, with this signal ignored.
    let line = format!("--default-signal=INT {} compare ./app", user.rucx.display());
    user.rucx = "env".into();
    let mut command = user.rucx(&[], &line);
    let running = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    await_that("the job hung", || Path::new(&user.path("pids")).exists());
    let pids = read(&user, "pids");
    let (rank, compare) = pids.trim().split_once(' ').unwrap();
    kill_process(
        Pid::from_raw(compare.parse().unwrap()).unwrap(),
        Signal::INT,
    )
    .unwrap();

    let printed = Printed::from(running.unwrap().wait_with_output().unwrap());
    printed.assert(1, &["No verdict on rucx and ob1", "was interrupted"]);
    assert_eq!(printed.runs(), "rucx 1, ob1 1");
    assert_gone(rank);
}

#[test]
fn what_cannot_be_compared_starts_no_job() {
    let user = with_mock("").with("used/result", "");
    for (line, complaint) in [
        ("compare -- srun -n 2 ./app", "cannot wrap srun"),
        ("compare -- mpirun -n 2", "names no program"),
        (
            "compare -- rucx run --report r ./app",
            "take it off the line",
        ),
        (
            "compare --output used ./app",
            "used has files in it already",
        ),
        (
            "compare --output used/result/sub ./app",
            "cannot write used/result/sub",
        ),
    ] {
        Printed::by(user.rucx(&[], line)).assert(1, &[complaint]);
    }
    Printed::by(user.rucx(&[], "compare --rounds 0 ./app")).assert(2, &["--rounds"]);
    Printed::by(user.rucx(&[], "compare --output -n 2 ./app")).assert(2, &["like an option"]);
    let user = without(user, ":pml:(ucx|ob1):");
    Printed::by(user.rucx(&[], "compare ./app")).assert(1, &["no pml/ob1 and no pml/ucx"]);
    assert!(!Path::new(&user.path("turns")).exists());
}

#[test]
fn a_line_of_rucx_run_and_a_tilde_are_understood() {
    let user = with_mock(r#"echo "$*""#);
    let line = "compare --rounds 1 --output ~/out -- /opt/bin/rucx run mpirun -n 2 ./app";
    Printed::by(user.rucx(&[], line)).assert(0, &[]);
    let args = read(&user, "out/1-ob1.out");
    assert!(
        args.ends_with(" -n 2 ./app\n") && !args.contains("run "),
        "{args}"
    );
}

#[test]
fn a_script_that_calls_mpirun_runs_only_once() {
    let program = programs::mpi("compared");
    let script = format!("mpirun {TWO_RANKS} '{}'; true", program.display());
    let user = User::new().with("job", &script);
    let printed = Printed::by(user.rucx(&ON_LOOPBACK, &format!("compare {TWO_RANKS} sh job")));
    printed.assert(1, &["give the mpirun line itself"]);
    assert!(!Path::new(&user.path("rucx-compare-1/1-ob1.err")).exists());
}

#[test]
fn ranks_that_are_jobs_of_their_own_get_no_times() {
    let compare = |second: &str, ranks: u32| {
        let user = with_mock(&format!(
            "printf '[%s] check:select: PML check not necessary on self\\n' h1:7 {second} >&2"
        ));
        Printed::by(user.rucx(&[], &format!("compare --rounds 1 -n {ranks} ./app")))
    };
    let printed = compare("h1:8", 2);
    printed.assert(1, &["as 2 jobs of one rank", "another Open MPI"]);
    assert!(!printed.text.contains("median"), "{}", printed.text);
    compare("h2:7", 2).assert(0, &["Note: the ranks, one on each host"]);
    compare("h1:8", 1).assert(0, &["median"]);
}
