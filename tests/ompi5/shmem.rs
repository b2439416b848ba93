//! What OpenSHMEM 1.5 adds. A launch of `v1_5` calls every routine, on the heap and on static data.

use rucx_tests::Route::{Direct, Frames, OnePeByFrames, StaticByFrames};
use rucx_tests::{Job, Launcher, Link, Protocol, Route, programs};

fn every_routine(pes: usize, route: Route) -> Job {
    let job = Job::shmem("v1_5", "all").ranks(pes);
    let [heaps, _] = job.sharing(route);
    job.arg(heaps)
}

/// The route is that of signals, atomics and contexts. Collectives go by messages.
#[track_caller]
fn passes(pes: usize, route: Route) {
    let job = every_routine(pes, route);
    let traffic = job.passes_by(route);
    if pes > 1 {
        // More than the job's start-up and Open MPI's own barriers could account for.
        traffic.carried(job.link(), Protocol::ALL, 1 << 20);
    }
}

macro_rules! jobs {
    ($($test:ident($pes:expr, $route:expr)),+ $(,)?) => {$(
        #[test]
        fn $test() {
            passes($pes, $route);
        }
    )+};
}

jobs! {
    one_pe(1, Direct),
    two_pes_directly(2, Direct),
    two_pes_by_frames(2, Frames),
    two_pes_with_static_data_by_frames(2, StaticByFrames),
    three_pes_directly(3, Direct),
    three_pes_by_frames(3, Frames),
    eight_pes_directly(8, Direct),
    eight_pes_by_frames(8, Frames),
}

/// The shared teams are then PE 1 alone, and the two around it.
#[test]
fn three_pes_with_one_by_frames_beside_ob1_under_plain_oshrun() {
    let route = OnePeByFrames(1);
    let job = every_routine(3, route);
    let job = job.launcher(Launcher::Oshrun).mca("spml", "rucx");
    job.mca("pml", "ob1").passes_by(route);
}

#[test]
fn the_documented_line_links_the_routines_that_open_mpi_lacks() {
    let job = Job::of_shmem(programs::shmem_by_recipe("linked_routines"));
    let job = job.arg("all").ranks(3);
    job.passes_by(Frames);
    let job = job.launcher(Launcher::Oshrun).mca("spml", "rucx");
    job.mca("pml", "rucx").passes_by(Direct);
}

#[test]
fn destroying_a_team_takes_no_longer_among_many() {
    let job = Job::shmem("team_costs", "time_grows_with_the_teams");
    job.on_shm().ranks(1).run().quiet_traffic();
}

#[test]
fn threads_use_teams_with_the_same_members_at_once() {
    let job = Job::shmem("team_threads", "all").alone();
    job.clone().ranks(2).passes_by(Direct);
    job.ranks(3).passes_by(Frames);
}

/// With no board, and with a core for each PE as far as Open MPI knows, the all-to-all takes five messages and
/// the other four at most seven each. A single one that sent to each of the other PEs would make at least 50.
#[test]
fn short_collectives_take_logarithmically_many_messages() {
    const ROUNDS: u64 = 50;
    let job = Job::shmem("team_costs", "short_collectives").arg(ROUNDS);
    let job = job.on_shm().ranks(32).option(&["--host", "localhost:32"]);
    let job = job.param("coll_shm_budget", "0").routed(Frames);
    let flows = job.run().quiet_traffic().flows();
    for pe in 0..32 {
        let own = flows
            .iter()
            .filter(|flow| flow.rank == pe && flow.link != Link::Mapped);
        let sent: u64 = own.map(|flow| flow.sent_messages).sum();
        assert!((24..=35).contains(&(sent / ROUNDS)), "PE {pe}: {sent}");
    }
}

/// The program prints the argument that it is about to pass. A message must hold that and the phrase.
macro_rules! mistakes {
    ($($case:ident: $phrase:literal),+ $(,)?) => {$(
        #[test]
        fn $case() {
            let outcome = Job::shmem("errors_1_5", stringify!($case)).run();
            let went_on = outcome.stdout.contains("the job went on");
            assert!(outcome.failed() && !went_on, "{outcome}");
            let culprit = outcome.stdout.lines().next().unwrap_or("what it printed");
            outcome.assert_says(&[culprit, $phrase]);
        }
    )+};
}

mod mistakes {
    use super::Job;

    mistakes! {
        pe_outside_the_team: "PE 1 is out of range",
        root_outside_the_team: "out of range",
        destroyed_team: "not a team",
        context_of_a_destroyed_team: "not a context",
        count_that_wraps_around: "not symmetric",
        signal_on_the_stack: "not symmetric",
        unknown_signal_operation: "SHMEM_SIGNAL_SET",
        splits_that_disagree: "disagree about start",
        lengths_that_disagree: "disagree about the length",
    }
}
