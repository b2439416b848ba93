//! The vocabulary that every part of the engine shares.

pub(crate) mod address;
pub(crate) mod completion;
pub(crate) mod endpoint;
pub(crate) mod envelope;
pub(crate) mod error;
pub(crate) mod learner;
pub(crate) mod observer;
pub(crate) mod periodic;
pub(crate) mod slab;
pub(crate) mod statistics;

/// Makes a property test run the same cases every time, and leave no file in the source tree.
#[cfg(test)]
pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
