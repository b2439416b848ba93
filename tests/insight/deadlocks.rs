//! `rucx stall` names the cycle of each kind of deadlock, and none where there is none.

use std::process::Command;
use std::time::{Duration, Instant};

use rucx_tests::{Job, RunningJob, Topology, machine, programs, stage};

use crate::{output_of, rucx};

fn hanging(case: &str, ranks: usize) -> Job {
    Job::new("insight/deadlocks", case)
        .on_shm()
        .ranks(ranks)
        .side_by_side()
}

/// Asks until the answer has all the pieces, since the ranks take a moment to start and to count as stalled.
#[track_caller]
fn awaiting(job: &RunningJob, pieces: &[&str]) -> String {
    let (launcher, deadline) = (
        job.launcher().to_string(),
        Instant::now() + Duration::from_secs(60),
    );
    loop {
        std::thread::sleep(Duration::from_millis(400));
        let output = rucx(&["stall", &launcher]);
        let text = String::from_utf8_lossy(&output.stdout).into_owned();
        if pieces.iter().all(|piece| text.contains(piece)) {
            return text;
        }
        assert!(
            Instant::now() < deadline,
            "no {pieces:?} in\n{text}{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
}

#[track_caller]
fn has_cycle(job: Job, cycle: &str, pieces: &[&str]) -> String {
    let cycle = format!("cycle: {cycle}. Each waits for the next: a deadlock");
    let text = awaiting(&job.start(), &[pieces, &[&cycle]].concat());
    assert_eq!(text.matches("cycle").count(), 1, "{text}");
    text
}

/// `pieces` show that the ranks have come to where they stay.
#[track_caller]
fn has_no_cycle(job: Job, pieces: &[&str]) {
    let job = job.start();
    let first = awaiting(&job, pieces);
    assert!(!first.contains("cycle:"), "{first}");
    let later = awaiting(&job, pieces);
    assert!(!later.contains("cycle:"), "{later}");
}

const TWO_RECEIVES: &str = "rank 0 (MPI_Recv) -> rank 1 (MPI_Recv) -> rank 0";

#[test]
fn a_ring_of_receives() {
    has_cycle(
        hanging("all_receive", 3),
        "rank 0 (MPI_Recv) -> rank 2 (MPI_Recv) -> rank 1 (MPI_Recv) -> rank 0",
        &[
            "\nranks 0-2 are in MPI_Recv\n",
            "MPI_Recv at receive_from (deadlocks.c:",
            "[rank 0] waits for: receive of up to 4 bytes from rank 2 with tag 7",
        ],
    );
}

#[test]
fn sends_head_to_head() {
    let cycle = "rank 0 (MPI_Send) -> rank 1 (MPI_Send) -> rank 0";
    has_cycle(hanging("all_send", 2), cycle, &["head-to-head"]);
}

#[test]
fn receives_from_any_source() {
    has_cycle(hanging("all_receive_from_any", 2), TWO_RECEIVES, &[]);
}

#[test]
fn a_receive_from_oneself() {
    has_cycle(
        hanging("all_receive", 1),
        "rank 0 (MPI_Recv) -> rank 0",
        &[],
    );
}

#[test]
fn collectives_on_two_communicators() {
    let job = hanging("collectives_cross", 5);
    let summary = "\nrank 2 is in MPI_Bcast, ranks 0-1 and 3-4 in MPI_Allreduce\n";
    for job in [
        job.clone().param("coll_shm_after", "0"),
        job.on(Topology::Tcp),
    ] {
        let text = awaiting(&job.start(), &[summary, "cycle: "]);
        let cycles = Vec::from_iter(text.lines().filter(|line| line.contains("cycle")));
        assert!(
            matches!(cycles[..], [one] if one.contains("rank 2 (MPI_Bcast)")),
            "{text}"
        );
    }
}

#[test]
fn a_receive_from_a_rank_that_finalizes() {
    let cycle = "rank 0 (MPI_Finalize) -> rank 1 (MPI_Recv) -> rank 0";
    has_cycle(hanging("one_finalizes", 2), cycle, &[]);
}

#[test]
fn loops_of_tests() {
    let cycle = "rank 0 (MPI_Test) -> rank 1 (MPI_Test) -> rank 0";
    has_cycle(
        hanging("all_test", 2),
        cycle,
        &["ranks 0-1 are in a loop of MPI_Test"],
    );
}

#[test]
fn a_loop_of_tests_that_yields_to_a_rank_at_work_is_a_loop() {
    let core = machine::first_processors(1);
    let job = hanging("one_computes_and_one_tests", 2).inside(&["taskset", "-c", &core]);
    has_no_cycle(job, &["rank 1 in a loop of MPI_Test", "Look at rank 0,"]);
}

#[test]
fn loops_of_probes_that_sleep() {
    let cycle = "rank 0 (MPI_Iprobe) -> rank 1 (MPI_Iprobe) -> rank 0";
    has_cycle(
        hanging("all_probe_and_nap", 2),
        cycle,
        &["waits for: message from rank 1 with tag 7"],
    );
}

#[test]
fn locks_in_opposite_orders() {
    let text = awaiting(
        &hanging("locks_cross", 3).start(),
        &["cycle: rank 0 (MPI_Win_", "holds the lock"],
    );
    let (_, cycle) = text.split_once("cycle: ").unwrap();
    assert!(
        cycle.contains("-> rank 1 (") && !cycle.contains("rank 2"),
        "{text}"
    );
}

#[test]
fn fences_of_two_windows() {
    let cycle = "rank 0 (MPI_Win_fence) -> rank 1 (MPI_Win_fence) -> rank 0";
    has_cycle(hanging("fences_cross", 2), cycle, &[]);
}

#[test]
fn a_wait_for_all_is_stuck_on_any_one() {
    let cycle = "rank 0 (MPI_Waitall) -> rank 1 (MPI_Recv) -> rank 0";
    has_cycle(hanging("waits_for_two", 3).arg("all"), cycle, &[]);
}

#[test]
fn a_wait_for_any_is_not_while_one_may_come() {
    let pieces = [
        "MPI_Waitany at",
        "from rank 0 with tag 7",
        "from rank 2 with tag 7",
        "Look at rank 2,",
    ];
    has_no_cycle(hanging("waits_for_two", 3).arg("any"), &pieces);
}

#[test]
fn a_rank_outside_mpi_is_pointed_at() {
    let pieces = [
        "rank 2 is outside MPI, ranks 0-1 and 3-4 in MPI_Allreduce",
        "Look at rank 2,",
    ];
    has_no_cycle(hanging("one_stays_outside", 5).on(Topology::Tcp), &pieces);
}

#[test]
fn a_stopped_rank_is_pointed_at() {
    has_no_cycle(
        hanging("one_is_stopped", 2),
        &["rank 0 is stopped, rank 1 in MPI_Recv", "Look at rank 0,"],
    );
}

#[test]
fn a_rank_that_computes_or_sleeps_long_between_probes_is_not_stalled() {
    for case in ["one_works_and_probes", "one_sleeps_and_probes"] {
        has_no_cycle(hanging(case, 2), &["rank 0 is at work", "Look at rank 0,"]);
    }
}

#[test]
fn a_job_that_moves_is_not_stalled() {
    has_no_cycle(
        hanging("all_move", 2),
        &["MPI_Barrier at", "No rank here is stalled"],
    );
}

#[test]
fn a_rank_serves_as_well_as_its_launcher() {
    let job = hanging("all_receive", 2).start();
    let text = awaiting(&job, &[TWO_RECEIVES]);
    let (_, pid) = text.split_once("(pid ").unwrap();
    let text = output_of(&["stall", pid.split_once(',').unwrap().0]);
    assert!(text.contains(TWO_RECEIVES), "{text}");
}

#[test]
fn under_a_profiler_the_place_is_the_programs() {
    let profiler = programs::mpi_library("insight/profiler");
    let job = hanging("all_receive", 2).env("LD_PRELOAD", profiler.to_str().unwrap());
    let text = has_cycle(
        job,
        TWO_RECEIVES,
        &["MPI_Recv at receive_from (deadlocks.c:"],
    );
    assert!(!text.contains("profiler"), "{text}");
}

#[test]
fn under_mpi4py_the_place_is_the_scripts() {
    const PYTHON: &str = "/usr/bin/python3";
    let import = Command::new(PYTHON).args(["-c", "import mpi4py"]).output();
    if !machine::require(
        import.is_ok_and(|it| it.status.success()),
        "Debian's python3-mpi4py",
    ) {
        return;
    }
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/programs/insight/deadlock.py");
    let [env, libraries] = programs::loader();
    let job = Job::of(PYTHON)
        .arg(script)
        .each_rank_inside(&[&env, &libraries]);
    has_cycle(
        job.on_shm().side_by_side(),
        TWO_RECEIVES,
        &["MPI_Recv at deadlock.py:5;"],
    );
}

#[test]
fn only_the_jobs_user_can_ask() {
    let stranger = [
        "setpriv",
        "--reuid=65534",
        "--regid=65534",
        "--clear-groups",
    ];
    if !machine::can_run_under(&[&stranger]) {
        return;
    }
    let job = hanging("all_receive", 2).start();
    awaiting(&job, &["ranks 0-1 are in MPI_Recv"]);
    // The stranger may have no way to the command's directory.
    let command = std::fs::File::open(stage::rucx()).unwrap();
    for pid in job.processes() {
        let mut ask = Command::new(stranger[0]);
        ask.args(&stranger[1..])
            .args(["/proc/self/fd/0", "stall", &pid.to_string()]);
        let output = ask.stdin(command.try_clone().unwrap()).output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(
            error.contains("only the job's own user can ask") && output.stdout.is_empty(),
            "{output:?}"
        );
    }
}

#[test]
fn another_process_is_refused_with_the_reason() {
    let mut sleeper = Command::new("sleep").arg("60").spawn().unwrap();
    let output = rucx(&["stall", &sleeper.id().to_string()]);
    sleeper.kill().and_then(|()| sleeper.wait()).unwrap();
    let gone = rucx(&["stall", &u32::MAX.to_string()]);
    for (output, reason) in [
        (output, "is no rank on rucx"),
        (gone, "there is no process"),
    ] {
        assert_eq!(output.status.code(), Some(1));
        assert!(
            String::from_utf8_lossy(&output.stderr).contains(reason),
            "{output:?}"
        );
    }
}
