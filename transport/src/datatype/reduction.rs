//! The arithmetic of reductions. Arrays are bytes here, so that they need no alignment.
//!
//! A schedule takes any function of a [`Kernel`]'s form. So what has no kernel here, such as C's
//! `long double` or one of MPI's operations, is its adapter's callback.

use Number::{Complex, Real, Signed, Unsigned};
use Operator::{And, Max, Min, Or, Product, Sum, Xor};

/// Combines each element of the first array into its counterpart in the second.
pub type Kernel = fn(&[u8], &mut [u8]);

/// A type of element, with its width in bytes.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Signed(usize),
    Unsigned(usize),
    Real(usize),
    Complex(usize),
}

/// Integers wrap round, and the larger or smaller of a number and a NaN is the number.
#[derive(Clone, Copy, Debug)]
pub enum Operator {
    And,
    Or,
    Xor,
    Max,
    Min,
    Sum,
    Product,
}

/// The kernel for a function of two numbers of a type.
macro_rules! each {
    ($type:ty, $function:expr) => {
        |from, into| {
            const WIDTH: usize = size_of::<$type>();
            let function: fn($type, $type) -> $type = $function;
            let (from, into) = (from.as_chunks().0, into.as_chunks_mut::<WIDTH>().0);
            for (into, &from) in into.iter_mut().zip(from) {
                let [a, b] = [*into, from].map(<$type>::from_ne_bytes);
                *into = function(a, b).to_ne_bytes();
            }
        }
    };
}

macro_rules! integers {
    ($type:ty, $operator:ident) => {
        match $operator {
            And => each!($type, |a, b| a & b),
            Or => each!($type, |a, b| a | b),
            Xor => each!($type, |a, b| a ^ b),
            Max => each!($type, Ord::max),
            Min => each!($type, Ord::min),
            Sum => each!($type, <$type>::wrapping_add),
            Product => each!($type, <$type>::wrapping_mul),
        }
    };
}

macro_rules! reals {
    ($type:ty, $operator:ident) => {
        match $operator {
            Max => each!($type, <$type>::max),
            Min => each!($type, <$type>::min),
            Sum => each!($type, |a, b| a + b),
            Product => each!($type, |a, b| a * b),
            And | Or | Xor => return None,
        }
    };
}

macro_rules! complex_products {
    ($type:ty) => {
        |from, into| {
            let into = into.as_chunks_mut().0.as_chunks_mut::<2>().0;
            for (into, &from) in into.iter_mut().zip(from.as_chunks().0.as_chunks::<2>().0) {
                let [[a, b], [c, d]] = [*into, from].map(|parts| parts.map(<$type>::from_ne_bytes));
                *into = [a * c - b * d, a * d + b * c].map(<$type>::to_ne_bytes);
            }
        }
    };
}

impl Operator {
    /// `None` if it does not apply to such numbers.
    pub fn kernel(self, number: Number) -> Option<Kernel> {
        let kernel: Kernel = match (number, self) {
            (Signed(1), _) => integers!(i8, self),
            (Signed(2), _) => integers!(i16, self),
            (Signed(4), _) => integers!(i32, self),
            (Signed(8), _) => integers!(i64, self),
            (Unsigned(1), _) => integers!(u8, self),
            (Unsigned(2), _) => integers!(u16, self),
            (Unsigned(4), _) => integers!(u32, self),
            (Unsigned(8), _) => integers!(u64, self),
            (Real(4), _) | (Complex(8), Sum) => reals!(f32, self),
            (Real(8), _) | (Complex(16), Sum) => reals!(f64, self),
            (Complex(8), Product) => complex_products!(f32),
            (Complex(16), Product) => complex_products!(f64),
            _ => return None,
        };
        Some(kernel)
    }
}
