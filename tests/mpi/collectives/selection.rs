//! When rucx leaves the collectives to Open MPI, whose messages it then carries.

use rucx_tests::{Job, Tuning};

fn one_sum(name: &str, value: &str) -> Job {
    Job::new("collectives/communicators", "one_sum").mca(name, value)
}

#[test]
fn rucx_steps_aside_for_a_component_that_the_user_has_chosen() {
    for (name, value) in [
        ("coll_tuned_use_dynamic_rules", "1"),
        ("coll_adapt_priority", "100"),
        ("coll", "^rucx"),
    ] {
        one_sum(name, value).passes().left_to_open_mpi("allreduce");
    }
}

#[test]
fn turning_another_component_off_is_no_choice_of_it() {
    one_sum("coll_han_priority", "0").passes().ran("allreduce");
}

#[test]
fn open_mpis_own_collectives_give_the_right_results() {
    for form in ["blocking", "nonblocking"] {
        let job = Job::new(
            "collectives/basic",
            &format!("{form}_collectives_give_the_right_results"),
        );
        job.ranks(3)
            .mca("coll", "^rucx")
            .passes_under(&[Tuning::Default]);
    }
}

/// coll/adapt posts and frees requests from inside their completion callbacks.
#[test]
fn collectives_driven_by_completion_callbacks_give_the_right_results() {
    Job::new(
        "collectives/basic",
        "nonblocking_collectives_give_the_right_results",
    )
    .ranks(4)
    .mca("coll_adapt_priority", "100")
    .passes_under(&[Tuning::Default, Tuning::AllRendezvous]);
}
