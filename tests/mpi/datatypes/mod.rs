//! Random nested datatypes arrive as `MPI_Pack` and `MPI_Unpack` say, gaps included.

mod strategies;

use std::fs;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestRunner};
use rucx_tests::shape::Exchange;
use rucx_tests::{Job, Outcome, Protocol, Tuning, programs};
use tempfile::NamedTempFile;

const EXCHANGES: usize = 500;

fn job(tuning: Tuning) -> Job {
    let [env, libraries] = programs::loader();
    let job = Job::of(env!("CARGO_BIN_EXE_datatype_exchange"));
    job.each_rank_inside(&[&env, &libraries]).tuned(tuning)
}

fn run(job: &Job, exchanges: &[Exchange]) -> Outcome {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, serde_json::to_vec(exchanges).unwrap()).unwrap();
    job.clone().arg(file.path().display()).run()
}

/// Starting a job takes far longer than an exchange, so one job runs them all. Only the exchange
/// that fails gets jobs of its own, to shrink it.
fn random_exchanges_pass(job: Job, seed: u64, protocols: &[&[Protocol]]) {
    let mut runner = TestRunner::new(Config {
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_time: 30_000,
        ..Config::default()
    });
    let strategy = strategies::exchange();
    let draw = |_| strategy.new_tree(&mut runner).unwrap();
    let mut trees: Vec<_> = (0..EXCHANGES).map(draw).collect();
    let exchanges: Vec<_> = trees.iter().map(ValueTree::current).collect();

    let outcome = run(&job, &exchanges);
    let last = outcome
        .stdout
        .lines()
        .rev()
        .find_map(|line| line.parse::<usize>().ok());
    if let Some(index) = last.filter(|_| !outcome.succeeded()) {
        let shrunk = runner.run_one(trees.swap_remove(index), |exchange| {
            let outcome = run(&job, &[exchange]);
            match outcome.succeeded() {
                true => Ok(()),
                false => Err(TestCaseError::fail(outcome.to_string())),
            }
        });
        match shrunk {
            Err(failure) => panic!("{failure}"),
            Ok(_) => panic!(
                "{:#?} fails only after the others\n{outcome}",
                exchanges[index]
            ),
        }
    }
    let traffic = outcome.quiet_traffic();
    assert_eq!(last, Some(EXCHANGES - 1), "{outcome}");
    for protocols in protocols {
        traffic.used(job.link(), protocols);
    }
}

const EAGER: &[Protocol] = &[Protocol::Eager];
const BOTH: &[&[Protocol]] = &[EAGER, Protocol::ANY_RENDEZVOUS];

#[test]
fn plans_agree_with_mpi_pack() {
    random_exchanges_pass(job(Tuning::Default), 1, BOTH);
}

#[test]
fn plans_agree_with_mpi_pack_in_small_rendezvous_fragments() {
    random_exchanges_pass(job(Tuning::SmallestRing), 2, BOTH);
}

#[test]
fn plans_agree_with_mpi_pack_in_small_eager_fragments() {
    random_exchanges_pass(job(Tuning::SmallestRingEager), 3, &[EAGER]);
}

#[test]
fn plans_agree_with_mpi_pack_on_the_way_to_self() {
    random_exchanges_pass(job(Tuning::Default).ranks(1), 4, &[Protocol::ALL]);
}

#[test]
fn the_convertor_agrees_with_mpi_pack() {
    random_exchanges_pass(job(Tuning::Convertor), 5, BOTH);
}

#[test]
fn the_convertor_agrees_with_mpi_pack_in_small_eager_fragments() {
    let job = job(Tuning::Convertor).tuned(Tuning::AllEager);
    random_exchanges_pass(job, 6, &[EAGER]);
}

#[test]
fn the_convertor_agrees_with_mpi_pack_on_the_way_to_self() {
    random_exchanges_pass(job(Tuning::Convertor).ranks(1), 7, &[Protocol::ALL]);
}
