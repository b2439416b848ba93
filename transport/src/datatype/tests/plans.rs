//! Plans against a model that lists every byte's address.

use std::ops::Range;
use std::sync::Arc;

use proptest::prelude::*;

use crate::datatype::{Buffer, Plan, Shape};
use crate::types::seeded;

fn addresses(shapes: &[Shape], base: isize, into: &mut Vec<isize>) {
    for shape in shapes {
        match *shape {
            Shape::Blocks {
                offset,
                len,
                count,
                stride,
            } => {
                for block in 0..count as isize {
                    let start = base + offset + block * stride;
                    into.extend(start..start + len as isize);
                }
            }
            Shape::Repeat {
                count,
                stride,
                ref body,
            } => {
                (0..count as isize).for_each(|round| addresses(body, base + round * stride, into));
            }
        }
    }
}

fn shapes() -> impl Strategy<Value = Vec<Shape>> {
    // Multiples of 8 make neighbours touch or line up, so that the compiler's joins are reached.
    let distance = || prop_oneof![(-4isize..12).prop_map(|n| n * 8), -300isize..300];
    let len = prop_oneof![Just(8usize), Just(16), 0usize..20, 0usize..200];
    let count = prop_oneof![Just(1usize), 0usize..12];
    let blocks = (distance(), len, count, distance()).prop_map(|(offset, len, count, stride)| {
        Shape::Blocks {
            offset,
            len,
            count,
            stride,
        }
    });
    let shape = blocks.prop_recursive(3, 12, 3, move |inner| {
        (0usize..6, distance(), prop::collection::vec(inner, 0..4)).prop_map(
            |(count, stride, body)| Shape::Repeat {
                count,
                stride,
                body,
            },
        )
    });
    prop::collection::vec(shape, 0..5)
}

/// Holds a plan's size, span and runs to the model, for some of the bytes of a few elements.
fn check_runs(plan: &Plan, shapes: &[Shape], extent: isize, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut model, count) = (Vec::new(), random.usize(1..5));
    (0..count as isize).for_each(|element| addresses(shapes, element * extent, &mut model));
    assert_eq!(plan.size() * count, model.len());
    assert_eq!(plan.span(0), None);
    if model.is_empty() {
        return assert_eq!(plan.span(1), None);
    }
    // A part of the last element counts as all of it.
    let len = model.len() - random.usize(..plan.size());
    let (low, high) = (model.iter().min().unwrap(), model.iter().max().unwrap());
    assert_eq!(plan.span(len), Some(*low..high + 1));
    let start = random.usize(..=len);
    for packed in [0..model.len(), start..random.usize(start..=len)] {
        assert!(visited(plan, packed.clone()) == model[packed]);
    }
}

fn visited(plan: &Plan, packed: Range<usize>) -> Vec<isize> {
    let mut all = Vec::new();
    plan.for_each_run(packed, |offset, len| {
        all.extend(offset..offset + len as isize)
    });
    all
}

/// A target checks only the span, whatever plan and length its peer has named.
fn check_decoded(bytes: &[u8]) {
    let Some(plan) = Plan::decode(bytes) else {
        return;
    };
    for len in [1, 1000, plan.size(), isize::MAX as usize] {
        if let Some(span) = plan.span(len) {
            let packed = len.saturating_sub(20)..len;
            let last = visited(&plan, packed.clone());
            assert!(last.len() == packed.len() && last.iter().all(|at| span.contains(at)));
        }
    }
}

fn wire(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn words() -> impl Strategy<Value = u64> {
    let near_a_power =
        (0u32..64, -1i64..2).prop_map(|(bit, by)| (1u64 << bit).wrapping_add_signed(by));
    prop_oneof![
        0u64..4,
        (-4i64..0).prop_map(|n| n as u64),
        near_a_power,
        any::<u64>()
    ]
}

#[test]
fn loops_are_decoded_up_to_the_deepest_that_a_plan_may_have() {
    let byte = |offset| Shape::Blocks {
        offset,
        len: 1,
        count: 1,
        stride: 0,
    };
    let nested = |depth| {
        let wrap = |body, level| {
            vec![
                Shape::Repeat {
                    count: 1,
                    stride: 0,
                    body,
                },
                byte(level * level),
            ]
        };
        (2..2 + depth as isize).fold(
            vec![
                byte(-9),
                Shape::Blocks {
                    offset: -5,
                    len: 2,
                    count: 1,
                    stride: 0,
                },
            ],
            wrap,
        )
    };
    let deepest = nested(Plan::MAX_DEPTH);
    let decoded = Plan::decode(Plan::new(&deepest, 5000).encoded()).unwrap();
    check_runs(&decoded, &deepest, 5000, 1);
    assert!(Plan::decode(&wire(&[0, 1, 0, 1].repeat(100_000))).is_none());
}

#[test]
fn an_element_that_no_length_holds_twice_stays_within_its_span() {
    let records = [[0, 1, 0, 1], [0, 2, 1000, 1], [1, (1 << 61) + 1, 0, 0]];
    check_decoded(&wire(records.as_flattened()));
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn spans_and_runs_match_the_model(shapes in shapes(), extent in -500isize..500, seed: u64) {
        check_runs(&Plan::new(&shapes, extent), &shapes, extent, seed);
    }

    #[test]
    fn a_decoded_plan_is_the_one_that_was_encoded(
        shapes in shapes(), extent in -500isize..500, is_dense: bool, seed: u64,
    ) {
        // Elements that touch or line up have their loop merged with the array's.
        let extent = match shapes[..] {
            [Shape::Blocks { len, count: 1, .. }] if is_dense => len as isize,
            [Shape::Blocks { count, stride, .. }] if is_dense => count as isize * stride,
            _ => extent,
        };
        let plan = Plan::new(&shapes, extent);
        let bytes = plan.encoded();
        check_runs(&Plan::decode(bytes).unwrap(), &shapes, extent, seed);
        prop_assert!(Plan::decode(&bytes[..seed as usize % bytes.len()]).is_none());
        prop_assert!(Plan::decode(&[bytes, &[0]].concat()).is_none());
    }

    #[test]
    fn arbitrary_bytes_decode_to_nothing_or_to_a_sound_plan(
        bytes in prop::collection::vec(any::<u8>(), 0..100),
        shapes in shapes(),
        changes in prop::collection::vec((any::<usize>(), words()), 1..30),
    ) {
        check_decoded(&bytes);
        // Few random bytes get past the first record, so most cases spoil a plan, a few words at a time.
        let plan = Plan::new(&shapes, 0);
        for changes in changes.chunks(3) {
            let mut bytes = plan.encoded().to_vec();
            for &(index, word) in changes {
                let (words, _) = bytes.as_chunks_mut();
                words[index % words.len()] = word.to_le_bytes();
                check_decoded(&bytes);
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn plans_pack_and_unpack_shuffled_fragments(
        shapes in shapes(), extent in -500isize..500, count in 0usize..40, seed: u64,
    ) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut model = Vec::new();
        (0..count as isize).for_each(|element| addresses(&shapes, element * extent, &mut model));
        let low = model.iter().min().map_or(0, |low| low - 64);
        let cells: Vec<usize> = model.iter().map(|at| (at - low) as usize).collect();
        let mut memory = vec![0; cells.iter().max().map_or(0, |high| high + 64)];
        random.fill(&mut memory);
        let plan = Arc::new(Plan::new(&shapes, extent));
        let lend = |memory: &mut [u8]| {
            // SAFETY: `memory` spans every address of the model, and outlives the buffer.
            unsafe { Buffer::planned(memory.as_mut_ptr().wrapping_offset(-low), count, plan.clone()) }
        };

        let mut fragments = Vec::new();
        let longest = [3, 70, 9000, usize::MAX / 2][random.usize(..4)];
        while let start = fragments.last().map_or(0, |last: &Range<usize>| last.end)
            && start < cells.len()
        {
            fragments.push(start..cells.len().min(start + random.usize(1..=longest)));
        }
        random.shuffle(&mut fragments);

        let mut source = lend(&mut memory);
        prop_assert_eq!(source.len(), cells.len());
        let mut packed = vec![0; cells.len()];
        for range in &fragments {
            prop_assert_eq!(source.pack(range.start, &mut packed[range.clone()]), range.len());
        }
        prop_assert!(cells.iter().map(|&cell| memory[cell]).eq(packed.iter().copied()));

        // Overlapping blocks carry equal bytes, so the order of writes cannot matter.
        let mut expected = vec![0xEE; memory.len()];
        let mut received = expected.clone();
        cells.iter().for_each(|&cell| expected[cell] = memory[cell]);
        let mut target = lend(&mut received);
        for range in &fragments {
            target.unpack(range.start, &packed[range.clone()]);
        }
        target.unpack(cells.len(), &[1; 64]);
        prop_assert!(received == expected);
    }
}
