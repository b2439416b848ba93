//! The kernels against scalar arithmetic.

use fastrand::Rng;

use crate::datatype::Number::{self, *};
use crate::datatype::Operator::{self, *};

/// The bytes that a kernel takes at a time.
const BLOCK: usize = 128;

/// Applies the kernel to unaligned arrays, with the result apart from the operands and on each of them.
#[track_caller]
fn check_arrays(operator: Operator, number: Number, [left, right, expected]: [&[u8]; 3]) {
    let (kernel, len) = (operator.kernel(number).unwrap(), expected.len());
    let starts = [1, len + 4, 2 * len + 7];
    for into in starts {
        let mut memory = vec![0xEE; 3 * len + 8 + BLOCK];
        memory[starts[0]..][..len].copy_from_slice(left);
        memory[starts[1]..][..len].copy_from_slice(right);
        let mut after = memory.clone();
        after[into..][..len].copy_from_slice(expected);
        let base = memory.as_mut_ptr();
        // SAFETY: the three arrays lie in the memory, apart from each other.
        unsafe {
            kernel(
                base.add(starts[0]),
                base.add(starts[1]),
                base.add(into),
                len,
            )
        };
        assert!(
            memory == after,
            "{operator:?} of {len} bytes of {number:?}, into {into}"
        );
    }
}

/// `element` gives two operands and their result.
fn check(operator: Operator, number: Number, mut element: impl FnMut(&mut Rng) -> [Vec<u8>; 3]) {
    let random = &mut Rng::with_seed(1);
    let block = BLOCK / element(random)[0].len();
    for count in [0, 1, block - 1, block, block + 1, 2 * block, 8 * block + 3] {
        let elements = Vec::from_iter((0..count).map(|_| element(random)));
        let arrays = [0, 1, 2]
            .map(|side| Vec::from_iter(elements.iter().flat_map(|element| element[side].clone())));
        check_arrays(operator, number, arrays.each_ref().map(|array| &array[..]));
    }
}

#[test]
fn integer_kernels_agree_with_scalar_arithmetic() {
    macro_rules! check_types {
        ($number:ident: $($type:ty),+) => {$(
            for operator in [And, Or, Xor, LogicalAnd, LogicalOr, LogicalXor, Max, Min, Sum, Product] {
                check(operator, $number(size_of::<$type>()), |random| {
                    let mut value = || [0, 1, <$type>::MIN, <$type>::MAX, random.u128(..) as $type][random.usize(..8).min(4)];
                    let (a, b) = (value(), value());
                    let result = match operator {
                        And => a & b,
                        Or => a | b,
                        Xor => a ^ b,
                        LogicalAnd => (a != 0 && b != 0).into(),
                        LogicalOr => (a != 0 || b != 0).into(),
                        LogicalXor => ((a != 0) != (b != 0)).into(),
                        Max => a.max(b),
                        Min => a.min(b),
                        Sum => a.wrapping_add(b),
                        _ => a.wrapping_mul(b),
                    };
                    [a, b, result].map(|value| value.to_ne_bytes().to_vec())
                });
            }
        )+};
    }
    check_types!(Signed: i8, i16, i32, i64, i128);
    check_types!(Unsigned: u8, u16, u32, u64, u128);
}

#[test]
fn real_and_complex_kernels_agree_with_scalar_arithmetic() {
    macro_rules! check_types {
        ($($type:ty),+) => {$(
            let value = |random: &mut Rng| (random.f64() * 200.0 - 100.0) as $type;
            for operator in [Max, Min, Sum, Product] {
                check(operator, Real(size_of::<$type>()), |random| {
                    let (a, b) = (value(random), value(random));
                    let result = match operator {
                        Max => a.max(b),
                        Min => a.min(b),
                        Sum => a + b,
                        _ => a * b,
                    };
                    [a, b, result].map(|value| value.to_ne_bytes().to_vec())
                });
            }
            for operator in [Sum, Product] {
                check(operator, Complex(2 * size_of::<$type>()), |random| {
                    let [a, b, c, d] = [(); 4].map(|_| value(random));
                    let result = match operator {
                        Sum => [a + c, b + d],
                        _ => [a * c - b * d, a * d + b * c],
                    };
                    [[a, b], [c, d], result].map(|parts| parts.map(<$type>::to_ne_bytes).concat())
                });
            }
        )+};
    }
    check_types!(f32, f64);
}

#[test]
fn a_number_beats_a_nan_and_the_left_of_two_zeros_counts() {
    let nan = f64::NAN;
    let rules = [
        [nan, 2.0, 2.0],
        [-2.0, nan, -2.0],
        [nan, nan, nan],
        [0.0, -0.0, 0.0],
        [-0.0, 0.0, -0.0],
    ];
    for operator in [Max, Min] {
        let rule = |random: &mut Rng| rules[random.usize(..rules.len())];
        check(operator, Real(8), |random| {
            rule(random).map(|value| value.to_ne_bytes().to_vec())
        });
        check(operator, Real(4), |random| {
            rule(random).map(|value| (value as f32).to_ne_bytes().to_vec())
        });
    }
}

#[test]
fn the_better_value_keeps_its_index_and_a_tie_takes_the_lower() {
    macro_rules! check_types {
        ($($number:ident $value:ty, $index:ty;)+) => {$(
            for (operator, sign) in [(MaxWithIndex, -1), (MinWithIndex, 1)] {
                check(operator, $number(size_of::<$value>() + size_of::<$index>()), |random| {
                    let [a, b] = [(); 2].map(|_| (random.i8(-1..=1), random.i8(-9..9)));
                    let best = std::cmp::min_by_key(a, b, |&(value, index)| (sign * value, index));
                    [a, b, best].map(|(value, index)| [&<$value>::from(value).to_ne_bytes()[..], &<$index>::from(index).to_ne_bytes()].concat())
                });
            }
        )+};
    }
    check_types! {
        SignedAndInt i16, i32;
        SignedAndInt i32, i32;
        SignedAndInt i64, i32;
        SignedPair i32, i32;
        SignedPair i64, i64;
        RealAndInt f32, i32;
        RealAndInt f64, i32;
        RealPair f32, f32;
        RealPair f64, f64;
    }
}

#[test]
fn a_number_with_an_index_beats_a_nan() {
    let (number, nan) = ((1.0, 7), (f64::NAN, 3));
    let bytes =
        |(value, index): (f64, i32)| [&value.to_ne_bytes()[..], &index.to_ne_bytes()].concat();
    for operator in [MaxWithIndex, MinWithIndex] {
        for rule in [[number, nan, number], [nan, number, number]] {
            check(operator, RealAndInt(12), |_| rule.map(bytes));
        }
    }
}

#[test]
fn an_operator_has_no_kernel_for_numbers_that_it_does_not_apply_to() {
    for (operator, number) in [
        (And, Real(8)),
        (Max, Complex(16)),
        (Sum, RealPair(8)),
        (MaxWithIndex, Signed(4)),
        (Sum, Signed(3)),
        (Sum, Real(16)),
    ] {
        assert!(
            operator.kernel(number).is_none(),
            "{operator:?} of {number:?}"
        );
    }
}
