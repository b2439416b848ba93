//! Plans against a model that lists every byte's address.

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
        while let start = fragments.last().map_or(0, |last: &std::ops::Range<usize>| last.end)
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
