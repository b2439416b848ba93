//! Which jobs and communicators rucx serves. All members must answer alike, so only what they share counts.

use std::ffi::c_int;

use rucx_ompi::Comm;
use rucx_ompi::coll::{self, RequestBase};
use rucx_runtime::runtime_of_pml;

/// Above tuned and han, and below the components that wrap others or that a site adds for its hardware.
const PRIORITY: c_int = 40;
/// Above coll/self, whose slot serves `MPI_Reduce_local`.
const PRIORITY_ALONE: c_int = 76;
/// They wrap whichever component serves a communicator, or serve none that rucx would.
const NO_RIVALS: [&str; 8] = [
    "accelerator",
    "base",
    "cuda",
    "ftagree",
    "inter",
    "monitoring",
    "self",
    "sync",
];

/// Whether setting a variable so tunes or names another component. Turning one off does neither.
fn is_preference(variable: &str, value: i64) -> bool {
    let Some((component, name)) = variable.trim_start_matches("coll_").split_once('_') else {
        return false;
    };
    let chooses = ["priority", "enable"].contains(&name)
        || name.contains("algorithm")
        || name.starts_with("use_");
    chooses && value > 0 && !NO_RIVALS.contains(&component)
}

/// Only where rucx is the PML. Recovery from a failure relies on Open MPI's own collectives, and a PML in front
/// of ours must see their messages.
pub extern "C" fn is_wanted() -> bool {
    // SAFETY: the reference ends with this call.
    unsafe { runtime_of_pml() }.is_some_and(|runtime| runtime.failures().tolerance().is_none())
        && RequestBase::fits()
        && !coll::settings().any(|(variable, value)| is_preference(&variable, value))
}

pub extern "C" fn priority(comm: Comm) -> c_int {
    match comm.peer_count() {
        _ if comm.is_inter() || coll::is_wrapped() => -1,
        1 => PRIORITY_ALONE,
        _ => PRIORITY,
    }
}

#[cfg(test)]
mod tests {
    use super::is_preference;

    #[test]
    fn only_a_choice_of_another_component_or_of_its_algorithms_counts() {
        let chosen = [
            "coll_tuned_use_dynamic_rules",
            "coll_tuned_bcast_algorithm",
            "coll_libnbc_iallreduce_algorithm",
            "coll_han_priority",
            "coll_han_use_simple_bcast",
            "coll_ucc_enable",
        ];
        assert!(
            chosen
                .iter()
                .all(|variable| is_preference(variable, 1) && !is_preference(variable, 0))
        );
        let others = [
            "coll_base_verbose",
            "coll_sync_priority",
            "coll_sync_barrier_before",
            "coll_han_verbose",
            "coll_",
        ];
        assert!(!others.iter().any(|variable| is_preference(variable, 100)));
    }
}
