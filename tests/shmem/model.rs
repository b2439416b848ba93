//! Seeded random sequences of puts, gets and atomics, checked against a model.

use rucx_tests::{Job, Route};

fn sequence(pes: usize, seed: u64) -> Job {
    Job::shmem("model", "random_sequence").ranks(pes).arg(seed)
}

#[test]
fn direct_accesses_match_the_model() {
    sequence(1, 1).passes_by(Route::Direct);
    sequence(3, 2).passes_by(Route::Direct);
}

#[test]
fn frames_match_the_model() {
    sequence(2, 3).passes_by(Route::Frames);
    let crowded = sequence(3, 4).param("shm_ring_size", "16k");
    crowded.passes_by(Route::Frames);
}

#[test]
fn mixed_paths_match_the_model() {
    sequence(2, 5).passes_by(Route::StaticByFrames);
    sequence(8, 6).passes_by(Route::OnePeByFrames(3));
}
