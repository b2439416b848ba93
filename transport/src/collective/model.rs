//! Holds a schedule against a serial model. All members run on the real executor, in one thread and
//! on one worker that sends to itself.

use std::cell::Cell;

use super::executor::{Buffers, Channel, Executor, Failure, Workspace};
use super::schedule::{Member, Schedule};
use crate::sys::lock::Threading;
use crate::types::endpoint::Endpoint;
use crate::types::envelope::Envelope;
use crate::types::error::Error;
use crate::worker::{Identity, Worker};

/// What an output holds at first.
pub const UNTOUCHED: u8 = 0xA5;

/// A worker, and its endpoint to itself.
pub struct Loopback(pub Worker, Endpoint);

impl Loopback {
    /// Unless it `is_eager`, no send ends before its receive has begun.
    pub fn new(is_eager: bool) -> Self {
        let environment = [("RUCX_TLS".to_owned(), "self".to_owned())];
        let mut config = rucx_params::resolve(&|_| None, &environment)
            .unwrap()
            .config;
        config.rndv_thresh = (!is_eager).then_some(0);
        let identity = Identity {
            name: 1,
            label: "the model".into(),
            local_peers: 0,
            warn: |warning| panic!("{warning}"),
        };
        let worker = Worker::new(&config, identity, Threading::CONCURRENT).unwrap();
        let endpoint = worker.endpoint_at(1, worker.address()).unwrap();
        Self(worker, endpoint)
    }

    pub fn channel(&self, member: Member, tag: i32) -> Rank<'_> {
        Rank {
            loopback: self,
            member,
            tag,
            sent: Cell::new(0),
        }
    }
}

pub struct Rank<'a> {
    loopback: &'a Loopback,
    member: Member,
    tag: i32,
    sent: Cell<usize>,
}

impl Channel for Rank<'_> {
    type Error = Failure;

    fn worker(&self) -> &Worker {
        &self.loopback.0
    }

    fn member(&self) -> Member {
        self.member
    }

    fn endpoint(&self, rank: usize) -> Result<Endpoint, Box<Error>> {
        assert!(rank < self.member.size, "there is no rank {rank}");
        Ok(self.loopback.1)
    }

    /// All ranks share the worker's queues, so each receives on a context of its own.
    fn envelope(&self, from: usize, to: usize) -> Envelope {
        Envelope {
            context: to as u64,
            source: from as u32,
            tag: self.tag,
        }
    }

    fn error(&self, failure: Failure) -> Failure {
        failure
    }

    fn divert(&self, _: usize, _: &[u8]) -> bool {
        self.sent.set(self.sent.get() + 1);
        false
    }
}

/// What happened in a group of one size.
pub struct Run {
    /// The messages of each rank in one collective.
    pub sent: Vec<usize>,
    /// Whether some rank ended before the last had begun.
    pub ended_early: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    Apart,
    /// Each member's input is its output too.
    InPlace,
}

/// Runs each member's `schedule` in groups of 1 to 33 ranks, on random inputs of `input_len` bytes.
/// The `model` makes all outputs from all inputs, by rank.
#[track_caller]
pub fn check<S: Schedule>(
    schedule: impl Fn(Member) -> S,
    input_len: impl Fn(Member) -> usize,
    model: impl Fn(&[Vec<u8>]) -> Vec<Vec<u8>>,
) -> Vec<Run> {
    check_sizes(1..=33, Placement::Apart, schedule, input_len, model)
}

/// As [`check`], in groups of those sizes, and in place if asked.
///
/// Two collectives run at once, with a tag each. Their members advance in random order, and one
/// rank begins only when the others can do no more: each in turn in a small group, and else a random
/// one. That is done with eager messages, and again with rendezvous, which shows a deadlock or a buffer
/// that is reused too soon.
#[track_caller]
pub fn check_sizes<S: Schedule>(
    sizes: impl IntoIterator<Item = usize>,
    placement: Placement,
    schedule: impl Fn(Member) -> S,
    input_len: impl Fn(Member) -> usize,
    model: impl Fn(&[Vec<u8>]) -> Vec<Vec<u8>>,
) -> Vec<Run> {
    let loopbacks = [true, false].map(Loopback::new);
    let (mut random, mut runs) = (fastrand::Rng::with_seed(1), Vec::new());
    for size in sizes {
        let members = || {
            (0..2 * size).map(|index| Member {
                rank: index % size,
                size,
            })
        };
        let mut inputs = Vec::from_iter(members().map(|member| vec![0; input_len(member)]));
        inputs.iter_mut().for_each(|input| random.fill(input));
        let expected = Vec::from_iter(inputs.chunks(size).flat_map(&model));
        assert_eq!(
            expected.len(),
            2 * size,
            "the model owes each rank an output"
        );

        let late_ranks = match size {
            ..=5 => Vec::from_iter(0..size),
            _ => vec![random.usize(..size)],
        };
        let trials =
            (loopbacks.iter()).flat_map(|one| late_ranks.iter().map(move |&late| (one, late)));
        for (loopback, late) in trials {
            let mut outputs = match placement {
                Placement::Apart => {
                    Vec::from_iter(expected.iter().map(|all| vec![UNTOUCHED; all.len()]))
                }
                Placement::InPlace => inputs.clone(),
            };
            let mut workspaces = Vec::from_iter(members().map(|_| Workspace::default()));
            let channel = |(index, member)| loopback.channel(member, (index / size) as i32);
            let channels = Vec::from_iter(members().enumerate().map(channel));
            let calls = (channels.iter().zip(&mut workspaces)).zip(inputs.iter().zip(&mut outputs));
            let executors = calls.map(|((channel, workspace), (input, output))| {
                let output = (output.as_mut_ptr(), output.len());
                let buffers = match placement {
                    Placement::Apart => Buffers::new((input.as_ptr(), input.len()), output),
                    Placement::InPlace => Buffers::new((output.0, output.1), output),
                };
                // SAFETY: all are run to their ends just below, or the worker is never polled again.
                let executor =
                    unsafe { Executor::new(schedule(channel.member), channel, buffers, workspace) };
                (channel.member, executor)
            });
            let ended_early = run(&loopback.0, executors.collect(), late, &mut random);

            for (member, (output, expected)) in members().zip(outputs.iter().zip(&expected)) {
                if output != expected {
                    let at = (0..).find(|&at| output[at] != expected[at]).unwrap();
                    panic!(
                        "{member:?} has {} at byte {at}, not {}",
                        output[at], expected[at]
                    );
                }
            }
            let is_drained = loopback.0.snapshot().unreceived.is_empty();
            assert!(is_drained, "among {size} ranks, a message has no receive");
            let sent = channels[..size].iter().map(|one| one.sent.get()).collect();
            runs.push(Run { sent, ended_early });
        }
    }
    runs
}

/// Returns whether a rank ended before the last had begun.
#[track_caller]
fn run<S: Schedule>(
    worker: &Worker,
    mut executors: Vec<(Member, Executor<S, Rank>)>,
    late: usize,
    random: &mut fastrand::Rng,
) -> bool {
    const IDLE_SWEEPS: u32 = 3;
    let mut late = Some(late);
    let (mut idle_sweeps, mut ended_early) = (0, false);
    while !executors.is_empty() {
        let mut events = worker.progress(());
        random.shuffle(&mut executors);
        executors.retain_mut(|(member, executor)| {
            if random.bool() {
                events += worker.progress(());
            }
            let result = (late != Some(member.rank)).then(|| executor.advance());
            let Some(Some(result)) = result else {
                return true;
            };
            result.unwrap_or_else(|failure| panic!("{member:?} has failed: {failure:?}"));
            ended_early |= late.is_some();
            false
        });
        idle_sweeps = if events > 0 { 0 } else { idle_sweeps + 1 };
        if idle_sweeps == IDLE_SWEEPS {
            let stuck = Vec::from_iter(executors.iter().map(|(member, _)| member));
            assert!(late.take().is_some(), "these wait for ever: {stuck:?}");
            idle_sweeps = 0;
        }
    }
    ended_early
}
