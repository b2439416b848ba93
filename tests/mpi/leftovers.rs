//! What a killed job leaves behind.

use rucx_tests::{Job, leftovers};

#[test]
fn sigkill_leaves_nothing_behind() {
    let held = leftovers::assert_none_after_sigkill(Job::new("failure", "talk_forever"));
    let is_a_ring = |name: &String| name.starts_with("/memfd:rucx-ring");
    assert!(held.iter().any(is_a_ring), "{held:#?}");
}
