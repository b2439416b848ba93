//! Random exchanges.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use rucx_tests::Series;
use rucx_tests::shape::{Block, Distribution, Exchange, Primitive, Shape, Slice};

const DEPTH: u32 = 3;
const MAX_VOLUME: usize = 20_000;

/// Mostly small, sometimes empty, and sometimes long enough for a vector kernel.
fn amount() -> impl Strategy<Value = usize> {
    prop_oneof![12 => 1..=4_usize, 1 => Just(0), 2 => 5..=70_usize]
}

fn block() -> impl Strategy<Value = Block> {
    (amount(), 0..=5_usize, 0..3_u8).prop_map(|(length, gap, place)| Block { length, gap, place })
}

fn slice() -> impl Strategy<Value = Slice> {
    (0..=2_usize, 1..=5_usize, 0..=2_usize).prop_map(|(before, length, after)| Slice {
        before,
        length,
        after,
    })
}

fn distribution() -> impl Strategy<Value = Distribution> {
    let cycle = proptest::option::of(1..=3_usize);
    (2..=9_usize, 1..=3_usize, 0..3_usize, cycle).prop_map(
        |(length, processes, coordinate, cycle)| Distribution {
            length,
            processes,
            coordinate,
            cycle,
        },
    )
}

fn made_of(inner: BoxedStrategy<Shape>, may_overlap: bool) -> BoxedStrategy<Shape> {
    let of = || inner.clone().prop_map(Box::new);
    let flag = any::<bool>;
    let apart = prop_oneof![
        1 => (amount(), of()).prop_map(|(count, of)| Shape::Contiguous { count, of }),
        4 => (amount(), amount(), 0..=9_usize, flag(), flag(), of()).prop_map(
            |(count, length, gap, in_bytes, backwards, of)| {
                Shape::Vector { count, length, gap, in_bytes, backwards, of }
            }
        ),
        3 => (vec(block(), 0..=6), flag(), flag(), of()).prop_map(
            |(blocks, in_bytes, uniform, of)| Shape::Indexed { blocks, in_bytes, uniform, of }
        ),
        3 => vec((block(), inner.clone()), 1..=4).prop_map(|members| Shape::Struct { members }),
        2 => (vec(slice(), 1..=3), flag(), of())
            .prop_map(|(axes, fortran, of)| Shape::Subarray { axes, fortran, of }),
        2 => (vec(distribution(), 1..=3), flag(), of())
            .prop_map(|(axes, fortran, of)| Shape::Darray { axes, fortran, of }),
        2 => (0..=9_usize, 0..=9_usize, of())
            .prop_map(|(before, after, of)| Shape::Resized { before, after, of }),
        1 => (1..=9_usize, 1..=9_usize, of())
            .prop_map(|(rows, columns, of)| Shape::Transposed { rows, columns, of }),
    ];
    if !may_overlap {
        return apart.boxed();
    }
    let overlapping = (1..=4_usize, 0..=4_usize, of())
        .prop_map(|(count, stride, of)| Shape::Overlapping { count, stride, of });
    prop_oneof![15 => apart, 1 => overlapping].boxed()
}

fn shape(may_overlap: bool) -> impl Strategy<Value = Shape> {
    let record = (0..=3_usize).prop_map(|padding| Shape::Record { padding });
    let nested = (0..DEPTH).fold(record.clone().boxed(), |inner, _| {
        prop_oneof![1 => record.clone(), 3 => made_of(inner, may_overlap)].boxed()
    });
    nested.prop_filter("too large", |shape| shape.volume() <= MAX_VOLUME)
}

pub fn exchange() -> impl Strategy<Value = Exchange> {
    use Primitive::{ComplexF64, F64, I16, I32, U8};
    // MPI_Pack is the oracle.
    let primitives: &[_] = match Series::on_path().packs_strided_complex_numbers {
        true => &[U8, I16, I32, F64, ComplexF64],
        false => &[U8, I16, I32, F64],
    };
    let primitive = || select(primitives);
    let record = prop_oneof![2 => vec(primitive(), 1), 1 => vec(primitive(), 2..=3)];
    // One slot, one fragment, several eager fragments, and a rendezvous.
    let bytes = prop_oneof![
        0..64_usize,
        64..4_000_usize,
        4_000..30_000_usize,
        100_000..400_000_usize
    ];
    (record, shape(true), shape(false), bytes, any::<bool>()).prop_map(
        |(record, send, receive, bytes, expected)| Exchange {
            record,
            send,
            receive,
            bytes,
            expected,
        },
    )
}
