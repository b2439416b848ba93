//! The arithmetic of reductions. Arrays are bytes here, so that they need no alignment.

use rucx_ompi::shmem::Operation::{And, Max, Min, Or, Product, Sum, Xor};
use rucx_ompi::shmem::{Element, Kind, Operation, combine_long_doubles};

/// Applies a function of two numbers of a type to the elements of both arrays.
macro_rules! each {
    ($type:ty, $into:ident, $other:ident, $function:expr) => {{
        const WIDTH: usize = size_of::<$type>();
        let function: fn($type, $type) -> $type = $function;
        let (ours, theirs) = ($into.as_chunks_mut::<WIDTH>().0, $other.as_chunks().0);
        for (ours, &theirs) in ours.iter_mut().zip(theirs) {
            let [a, b] = [*ours, theirs].map(<$type>::from_ne_bytes);
            *ours = function(a, b).to_ne_bytes();
        }
    }};
}

macro_rules! integers {
    ($type:ty, $operation:ident, $into:ident, $other:ident) => {
        match $operation {
            And => each!($type, $into, $other, |a, b| a & b),
            Or => each!($type, $into, $other, |a, b| a | b),
            Xor => each!($type, $into, $other, |a, b| a ^ b),
            Max => each!($type, $into, $other, Ord::max),
            Min => each!($type, $into, $other, Ord::min),
            Sum => each!($type, $into, $other, <$type>::wrapping_add),
            Product => each!($type, $into, $other, <$type>::wrapping_mul),
        }
    };
}

macro_rules! reals {
    ($type:ty, $operation:ident, $into:ident, $other:ident) => {
        match $operation {
            Max => each!($type, $into, $other, <$type>::max),
            Min => each!($type, $into, $other, <$type>::min),
            Sum => each!($type, $into, $other, |a, b| a + b),
            Product => each!($type, $into, $other, |a, b| a * b),
            And | Or | Xor => unreachable!("no routine is bitwise on real numbers"),
        }
    };
}

macro_rules! complex_products {
    ($type:ty, $into:ident, $other:ident) => {{
        let ours = $into.as_chunks_mut().0.as_chunks_mut::<2>().0;
        let theirs = $other.as_chunks().0.as_chunks::<2>().0;
        for (ours, &theirs) in ours.iter_mut().zip(theirs) {
            let [[a, b], [c, d]] = [*ours, theirs].map(|parts| parts.map(<$type>::from_ne_bytes));
            *ours = [a * c - b * d, a * d + b * c].map(<$type>::to_ne_bytes);
        }
    }};
}

/// Combines each element of `into` with its like in `other`. Integers wrap round, and the larger or
/// smaller of a number and a NaN is the number.
pub fn combine(element: Element, operation: Operation, into: &mut [u8], other: &[u8]) {
    match (element.kind, element.width, operation) {
        (Kind::Signed, 1, _) => integers!(i8, operation, into, other),
        (Kind::Signed, 2, _) => integers!(i16, operation, into, other),
        (Kind::Signed, 4, _) => integers!(i32, operation, into, other),
        (Kind::Signed, 8, _) => integers!(i64, operation, into, other),
        (Kind::Unsigned, 1, _) => integers!(u8, operation, into, other),
        (Kind::Unsigned, 2, _) => integers!(u16, operation, into, other),
        (Kind::Unsigned, 4, _) => integers!(u32, operation, into, other),
        (Kind::Unsigned, 8, _) => integers!(u64, operation, into, other),
        (Kind::Real, 4, _) | (Kind::Complex, 8, Sum) => reals!(f32, operation, into, other),
        (Kind::Real, 8, _) | (Kind::Complex, 16, Sum) => reals!(f64, operation, into, other),
        (Kind::Complex, 8, Product) => complex_products!(f32, into, other),
        (Kind::Complex, 16, Product) => complex_products!(f64, into, other),
        (Kind::LongDouble, ..) => combine_long_doubles(operation, into, other),
        _ => unreachable!("no routine applies {operation:?} to {element:?}"),
    }
}
