//! Each schedule against its serial model, and what the executor does besides.

use super::model::Placement::{Apart, InPlace};
use super::model::{Loopback, Run, UNTOUCHED, check, check_sizes};
use super::schedule::{Area, Steps};
use super::*;
use crate::sys::heap;

/// Asserts how many messages each member has sent.
#[track_caller]
fn assert_sent(runs: Vec<Run>, expected: impl Fn(Member) -> usize) {
    for Run { sent, .. } in runs {
        let size = sent.len();
        assert_eq!(
            sent,
            Vec::from_iter((0..size).map(|rank| expected(Member { rank, size })))
        );
    }
}

/// A kernel on words whose result shows how the terms were grouped, as a sum of real numbers does.
/// Unless the `bias` is 0, it shows their order too.
fn mixing(bias: u32) -> impl Fn(&[u8], &mut [u8]) + Copy {
    move |from, into| {
        for (into, &from) in into.as_chunks_mut().0.iter_mut().zip(from.as_chunks().0) {
            let [from, sum] = [from, *into].map(u32::from_ne_bytes);
            *into = (sum.wrapping_add(from.rotate_left(bias)).rotate_left(5) ^ 1).to_ne_bytes();
        }
    }
}

/// Joins neighbours until one term is left.
fn tree(terms: &[Vec<u8>], join: impl Fn(&[u8], &[u8]) -> Vec<u8> + Copy) -> Vec<u8> {
    match terms.split_at(terms.len().next_power_of_two() / 2) {
        ([], [only]) => only.clone(),
        (left, right) => join(&tree(left, join), &tree(right, join)),
    }
}

fn reduced(kernel: impl Fn(&[u8], &mut [u8]), from: &[u8], into: &[u8]) -> Vec<u8> {
    let mut result = into.to_vec();
    kernel(from, &mut result);
    result
}

#[test]
fn nobody_leaves_a_barrier_before_all_have_entered() {
    let runs = check(|_| Barrier, |_| 0, <[_]>::to_vec);
    assert!(runs.iter().all(|run| !run.ended_early));
    assert_sent(runs, Member::doublings);
}

#[test]
fn a_broadcast_gives_all_the_roots_bytes() {
    for (len, turn) in [(0, 0), (8, 0), (8, 1), (5000, 20), ((256 << 10) + 3, 7)] {
        let root = |size: usize| turn % size;
        let runs = check(
            |Member { size, .. }| Broadcast {
                len,
                root: root(size),
            },
            |Member { rank, size }| if rank == root(size) { len } else { 0 },
            |inputs| vec![inputs[root(inputs.len())].clone(); inputs.len()],
        );
        let is_a_tree = |run: &Run| run.sent.iter().sum::<usize>() == run.sent.len() - 1;
        assert!(len != 8 || runs.iter().all(is_a_tree));
    }
}

#[test]
fn an_allgather_joins_parts_of_any_lengths() {
    let joined = |inputs: &[Vec<u8>]| vec![inputs.concat(); inputs.len()];
    let bound = |rank| 8 * rank;
    let runs = check(|_| Allgather { bound }, |_| 8, joined);
    // Only a run that wraps round takes a second message.
    assert_sent(runs, |member| {
        let parts = |round: usize| (1 << round).min(member.size - (1 << round));
        let wraps = |&round: &usize| member.rank + parts(round) > member.size;
        member.doublings() + (0..member.doublings()).filter(wraps).count()
    });

    let len = |rank: usize| rank % 3 * 700;
    let bound = |rank| (0..rank).map(len).sum();
    check(|_| Allgather { bound }, |member| len(member.rank), joined);
}

#[test]
fn an_allreduce_gives_all_the_bits_of_one_tree() {
    let check_len = |largest: usize, len: usize, bias: u32| {
        let kernel = mixing(bias);
        let join = |lower: &[u8], upper: &[u8]| reduced(kernel, upper, lower);
        let model = |inputs: &[Vec<u8>]| {
            let (paired, others) = inputs.split_at(1 << inputs.len().ilog2());
            let mut terms = paired.to_vec();
            (terms.iter_mut().zip(others)).for_each(|(term, other)| kernel(other, term));
            vec![tree(&terms, join); inputs.len()]
        };
        let schedule = |_| Allreduce {
            len,
            width: 4,
            kernel,
        };
        check_sizes(1..=largest.min(9), InPlace, schedule, |_| len, model);
        check_sizes(1..=largest, Apart, schedule, |_| len, model)
    };
    assert_sent(check_len(33, 0, 1), |_| 0);
    assert_sent(check_len(33, 12, 1), |Member { rank, size }| {
        let levels = size.ilog2() as usize;
        match rank < 1 << levels {
            true => levels + usize::from(rank + (1 << levels) < size),
            false => 1,
        }
    });
    // Which of two partners does a long array's work depends on the element.
    check_len(33, (16 << 10) + 4, 0);
    check_len(5, (1 << 20) + 12, 0);
}

#[test]
fn pairs_join_every_term_once_and_in_order() {
    for len in [4, 256] {
        let kernel = mixing(1);
        let join = |left: &[u8], right: &[u8]| reduced(kernel, left, right);
        let model = |inputs: &[Vec<u8>]| vec![tree(inputs, join); inputs.len()];
        let schedule = |_| DirectAllreduce { len, kernel };
        check_sizes(1..=9, InPlace, schedule, |_| len, model);
        let runs = check(schedule, |_| len, model);
        assert_sent(runs, |member| member.size - 1);
    }
}

#[test]
fn an_alltoall_transposes_blocks_and_leaves_gaps_alone() {
    for (pieces, piece_len, steps) in [(1, 8, [8, 8]), (1, 256, [256, 256]), (3, 2, [4, 6])] {
        let [input, output] = steps.map(|step| Blocks {
            pieces,
            piece_len,
            step,
        });
        let model = |inputs: &[Vec<u8>]| {
            let mut outputs = vec![vec![UNTOUCHED; output.extent(inputs.len())]; inputs.len()];
            for (to, received) in outputs.iter_mut().enumerate() {
                for (from, sent) in inputs.iter().enumerate() {
                    for (into, piece) in output.pieces_of(from).zip(input.pieces_of(to)) {
                        received[into].copy_from_slice(&sent[piece]);
                    }
                }
            }
            outputs
        };
        let runs = check(
            |_| Alltoall { input, output },
            |one| input.extent(one.size),
            model,
        );
        assert_sent(runs, Member::doublings);
    }
}

#[test]
#[should_panic(expected = "wait for ever")]
fn the_model_catches_ranks_that_all_send_before_they_receive() {
    struct HeadToHead;

    impl Schedule for HeadToHead {
        fn rounds(&self, _: Member) -> usize {
            2
        }

        fn round(&self, member: Member, round: usize, steps: &mut impl Steps) {
            match round {
                0 => steps.send(member.after(1), Area::Input.at(0..1)),
                _ => steps.receive(member.after(1), Area::Output.at(0..1)),
            }
        }
    }

    check_sizes(
        [2],
        Apart,
        |_| HeadToHead,
        |_| 1,
        |inputs| inputs.iter().rev().cloned().collect(),
    );
}

/// Has two ranks reduce their arrays in place.
fn reduce_pair(loopback: &Loopback, arrays: [&mut [u8]; 2]) -> [Result<(), Failure>; 2] {
    let channels = [0, 1].map(|rank| loopback.channel(Member { rank, size: 2 }, 0));
    let mut workspaces: [Workspace; 2] = Default::default();
    let mut calls = arrays.into_iter().zip(&channels).zip(&mut workspaces);
    let mut executors = [(); 2].map(|()| {
        let ((array, channel), workspace) = calls.next().unwrap();
        let (start, len, kernel) = (array.as_mut_ptr(), array.len(), mixing(0));
        let buffers = Buffers::new((start, len), (start, len));
        // SAFETY: both are run to their ends just below.
        unsafe { Executor::new(DirectAllreduce { len, kernel }, channel, buffers, workspace) }
    });
    let mut results = [None, None];
    while results.iter().any(Option::is_none) {
        for (result, executor) in results.iter_mut().zip(&mut executors) {
            *result = result.take().or_else(|| executor.advance());
            loopback.0.progress(());
        }
    }
    results.map(Option::unwrap)
}

#[test]
fn a_short_collective_allocates_nothing() {
    let (loopback, mut first, mut second) = (Loopback::new(true), [1; 8], [2; 8]);
    // The engine's queues grow on first use.
    let _ = reduce_pair(&loopback, [&mut [0; 8], &mut [0; 8]]);
    heap::start_counting();
    let results = reduce_pair(&loopback, [&mut first, &mut second]);
    assert_eq!(heap::peak(), 0);
    assert!(results.iter().all(Result::is_ok));
    let expected = reduced(mixing(0), &[1; 8], &[2; 8]);
    assert!(first == second && first[..] == expected);
}

#[test]
fn members_that_disagree_about_the_length_both_fail_and_reduce_nothing() {
    for is_eager in [true, false] {
        let (mut short, mut long) = ([1; 4], [2; 8]);
        let results = reduce_pair(&Loopback::new(is_eager), [&mut short, &mut long]);
        let lens = results.map(|result| match result {
            Err(Failure::Length(message)) => message.len,
            other => panic!("{other:?}"),
        });
        assert_eq!((lens, short, long), ([8, 4], [1; 4], [2; 8]));
    }
}
