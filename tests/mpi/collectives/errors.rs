use rucx_tests::{Job, Outcome};

use super::Path;

fn erring(case: &str, ranks: usize) -> Job {
    Job::new("collectives/errors", case)
        .ranks(ranks)
        .side_by_side()
}

fn on_both_paths(job: Job) -> [Outcome; 2] {
    Path::BOTH
        .map(|path| path.of(&job).start())
        .map(|job| job.finish())
}

#[test]
fn every_survivor_learns_of_a_death() {
    let job = erring("every_survivor_learns_of_a_death", 5)
        .on_one_host()
        .param("peer_timeout", "3");
    for outcome in on_both_paths(job.surviving_deaths().without_vader()) {
        assert!(!outcome.timed_out(), "{outcome}");
        let survivors = outcome.stdout.matches("the calls failed").count();
        assert_eq!(survivors, 4, "{outcome}");
        outcome.assert_says(&["rank 4"]);
    }
}

#[test]
fn a_disagreement_fails_on_every_rank_and_names_both_sides() {
    let expected = [
        [
            "\"routine\" disagree about which collective comes next",
            "MPI_Barrier",
            "MPI_Allreduce",
        ],
        [
            "\"root\" disagree about the root",
            "with root 0",
            "with root 1",
        ],
        ["\"length\" disagree about the length", " 8 bytes", " 12"],
    ];
    for outcome in on_both_paths(erring("members_disagree", 4)) {
        assert!(outcome.succeeded(), "{outcome}");
        for [subject, one, other] in expected {
            outcome.assert_says(&[subject, "rank 0", ", but rank ", one, other]);
        }
    }
}

#[test]
fn a_stall_report_names_the_collective_and_the_rank_that_has_not_arrived() {
    let job = erring("one_member_is_late", 9).env("RUCX_STALL_TIMEOUT", "2");
    let calls = Vec::from_iter((0..8).map(|rank| {
        (
            rank,
            if rank < 4 {
                "MPI_Allreduce"
            } else {
                "MPI_Wait"
            },
        )
    }));
    for job in Path::BOTH.map(|path| path.of(&job).start()) {
        let job = job.awaiting_stalls(&calls);
        job.announce("reported", 0);
        let outcome = job.finish();
        assert!(outcome.succeeded(), "{outcome}");
        for &(rank, routine) in &calls {
            let comm = if rank < 4 { "lower" } else { "upper" };
            outcome.stall(rank, routine).assert_has(&format!(
                "MPI_Allreduce of 4 bytes on \"{comm}\": rank 4 (world rank 8) has not arrived"
            ));
        }
    }
}

#[test]
fn finalizing_with_unfinished_barriers_does_no_harm() {
    for outcome in on_both_paths(erring(
        "finalizing_with_unfinished_barriers_does_no_harm",
        4,
    )) {
        outcome.traffic().ran("barrier");
    }
}
