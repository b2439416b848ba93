//! The arithmetic of reductions, on packed arrays that need no alignment.
//!
//! What Rust has no type for, such as C's `long double`, is a [`Kernel`] of its adapter's.

use Number::{Complex, Real, RealAndInt, RealPair, Signed, SignedAndInt, SignedPair, Unsigned};
use Operator::*;

use super::methods::prefetch;

/// Combines each element of `left` with its counterpart in `right`. All three arrays have `len`
/// bytes, and `into` is either of the others or lies apart from both.
pub type Kernel =
    unsafe extern "C" fn(left: *const u8, right: *const u8, into: *mut u8, len: usize);

/// A type of element, with its width in bytes. The last four are a value and its index, with no gap
/// between them.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Signed(usize),
    Unsigned(usize),
    Real(usize),
    Complex(usize),
    SignedAndInt(usize),
    RealAndInt(usize),
    SignedPair(usize),
    RealPair(usize),
}

/// Integers wrap round, and the larger or smaller of a number and a NaN is the number. Of two equal
/// values the left one counts, or with an index the one that has the lower.
#[derive(Clone, Copy, Debug)]
pub enum Operator {
    And,
    Or,
    Xor,
    LogicalAnd,
    LogicalOr,
    LogicalXor,
    Max,
    Min,
    Sum,
    Product,
    MaxWithIndex,
    MinWithIndex,
}

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Indexed<V, I>(V, I);

#[inline(always)]
fn better<V: Copy + PartialOrd, I: Copy + PartialOrd>(
    Indexed(a, i): Indexed<V, I>,
    Indexed(b, j): Indexed<V, I>,
    beats: impl Fn(&V, &V) -> bool,
) -> Indexed<V, I> {
    match beats(&b, &a) || is_nan(a) {
        true => Indexed(b, j),
        false if a == b && j < i => Indexed(a, j),
        false => Indexed(a, i),
    }
}

#[inline(always)]
fn is_nan<V: PartialOrd>(value: V) -> bool {
    value.partial_cmp(&value).is_none()
}

/// An operand often lies in another core's cache. It is fetched so many bytes ahead, but not beyond its end, where
/// that core may be writing.
const AHEAD: usize = 2048;

/// It goes in blocks of `N` elements, each read before it is written. A plain loop would be
/// vectorised only for arrays that lie apart.
///
/// # Safety
/// As for a [`Kernel`].
#[inline(always)]
unsafe fn combine<T: Copy, const N: usize>(
    (left, right, into): (*const T, *const T, *mut T),
    count: usize,
    function: impl Fn(T, T) -> T,
) {
    let blocks = count / N;
    // SAFETY: every index is below `count`.
    unsafe {
        for at in (0..blocks).map(|block| block * N) {
            if count * size_of::<T>() > AHEAD + at * size_of::<T>() {
                for ahead in [left, right].map(|array| array.add(at).cast::<u8>().add(AHEAD)) {
                    prefetch(ahead);
                    prefetch(ahead.wrapping_add(64));
                }
            }
            let mut a = left.add(at).cast::<[T; N]>().read_unaligned();
            let b = right.add(at).cast::<[T; N]>().read_unaligned();
            for lane in 0..N {
                a[lane] = function(a[lane], b[lane]);
            }
            into.add(at).cast::<[T; N]>().write_unaligned(a);
        }
        for at in blocks * N..count {
            let (a, b) = (left.add(at), right.add(at));
            (into.add(at)).write_unaligned(function(a.read_unaligned(), b.read_unaligned()));
        }
    }
}

/// The kernel for a function of two values of a type, in the widest instructions that the processor has.
macro_rules! each {
    ($type:ty, $function:expr) => {{
        macro_rules! version {
            ($name:ident, $attribute:meta) => {
                #[$attribute]
                unsafe extern "C" fn $name(
                    left: *const u8,
                    right: *const u8,
                    into: *mut u8,
                    len: usize,
                ) {
                    const WIDTH: usize = size_of::<$type>();
                    let arrays = (left.cast(), right.cast(), into.cast());
                    // SAFETY: as the kernel's caller promises.
                    unsafe { combine::<$type, { 128 / WIDTH }>(arrays, len / WIDTH, $function) }
                }
            };
        }
        version!(plain, inline(never));
        #[cfg(target_arch = "x86_64")]
        version!(wide, target_feature(enable = "avx2"));
        match () {
            #[cfg(target_arch = "x86_64")]
            () if is_x86_feature_detected!("avx2") => wide as Kernel,
            () => plain as Kernel,
        }
    }};
}

/// Only their order tells signed from unsigned ones.
macro_rules! integers {
    ($unsigned:ty, $signed:ty, $number:ident, $operator:ident) => {
        match ($operator, $number) {
            (And, _) => each!($unsigned, |a, b| a & b),
            (Or, _) => each!($unsigned, |a, b| a | b),
            (Xor, _) => each!($unsigned, |a, b| a ^ b),
            (LogicalAnd, _) => each!($unsigned, |a, b| ((a != 0) & (b != 0)).into()),
            (LogicalOr, _) => each!($unsigned, |a, b| (a | b != 0).into()),
            (LogicalXor, _) => each!($unsigned, |a, b| ((a != 0) ^ (b != 0)).into()),
            (Max, Signed(_)) => each!($signed, Ord::max),
            (Min, Signed(_)) => each!($signed, Ord::min),
            (Max, _) => each!($unsigned, Ord::max),
            (Min, _) => each!($unsigned, Ord::min),
            (Sum, _) => each!($unsigned, <$unsigned>::wrapping_add),
            (Product, _) => each!($unsigned, <$unsigned>::wrapping_mul),
            (MaxWithIndex | MinWithIndex, _) => return None,
        }
    };
}

/// The library's `max` and `min` may give either of two zeros.
macro_rules! reals {
    ($type:ty, $operator:ident) => {
        match $operator {
            Max => each!($type, |a, b| if (b > a) | a.is_nan() { b } else { a }),
            Min => each!($type, |a, b| if (b < a) | a.is_nan() { b } else { a }),
            Sum => each!($type, |a, b| a + b),
            Product => each!($type, |a, b| a * b),
            _ => return None,
        }
    };
}

macro_rules! complex_products {
    ($type:ty) => {
        each!([$type; 2], |[a, b], [c, d]| [a * c - b * d, a * d + b * c])
    };
}

macro_rules! indexed {
    ($value:ty, $index:ty, $operator:ident) => {
        match $operator {
            MaxWithIndex => each!(Indexed<$value, $index>, |a, b| better(a, b, PartialOrd::gt)),
            MinWithIndex => each!(Indexed<$value, $index>, |a, b| better(a, b, PartialOrd::lt)),
            _ => return None,
        }
    };
}

impl Operator {
    /// `None` if it does not apply to such numbers.
    pub fn kernel(self, number: Number) -> Option<Kernel> {
        Some(match (number, self) {
            (Signed(1) | Unsigned(1), _) => integers!(u8, i8, number, self),
            (Signed(2) | Unsigned(2), _) => integers!(u16, i16, number, self),
            (Signed(4) | Unsigned(4), _) => integers!(u32, i32, number, self),
            (Signed(8) | Unsigned(8), _) => integers!(u64, i64, number, self),
            (Signed(16) | Unsigned(16), _) => integers!(u128, i128, number, self),
            (Real(4), _) | (Complex(8), Sum) => reals!(f32, self),
            (Real(8), _) | (Complex(16), Sum) => reals!(f64, self),
            (Complex(8), Product) => complex_products!(f32),
            (Complex(16), Product) => complex_products!(f64),
            (SignedAndInt(6), _) => indexed!(i16, i32, self),
            (SignedAndInt(8) | SignedPair(8), _) => indexed!(i32, i32, self),
            (SignedAndInt(12), _) => indexed!(i64, i32, self),
            (SignedPair(16), _) => indexed!(i64, i64, self),
            (RealAndInt(8), _) => indexed!(f32, i32, self),
            (RealAndInt(12), _) => indexed!(f64, i32, self),
            (RealPair(8), _) => indexed!(f32, f32, self),
            (RealPair(16), _) => indexed!(f64, f64, self),
            _ => return None,
        })
    }
}
