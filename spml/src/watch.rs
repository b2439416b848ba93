//! Waits and tests, on one word or on an array.

use std::cell::Cell;
use std::ffi::c_int;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicI16, AtomicI32, AtomicI64, Ordering::Acquire};

use rucx::raw::Snapshot;
use rucx_ompi::process;
use rucx_ompi::reduction::{Element, Kind};
use rucx_ompi::shmem::{Quantity, Watch};
use rucx_runtime::report::{Report, Shortlist, WAITS_FOR};

use crate::memory::segments::Segments;
use crate::pes::Pes;
use crate::rma::Rma;
use crate::sleep::Trigger;
use crate::stall::Awaited;

/// How a program wants words compared with values.
#[derive(Clone, Copy)]
pub struct Comparison {
    width: usize,
    /// A bit for each of less, equal and greater that meets the condition.
    accepted: u8,
    /// Flips the top bit of unsigned numbers, which then have the order of signed ones. Widening them
    /// as if they were signed has kept their order.
    bias: i64,
}

impl Comparison {
    /// Ends the job unless that is a comparison, and `word` is aligned for it.
    #[inline(always)]
    pub fn new(word: *mut u8, element: Element, comparison: c_int) -> Self {
        /// In Open MPI's order, which the shim asserts: EQ, NE, GT, LE, LT, GE.
        const ACCEPTED: [u8; 6] = [0b010, 0b101, 0b100, 0b011, 0b001, 0b110];
        let Some(&accepted) = ACCEPTED.get(comparison as usize) else {
            process::abort_job(format_args!(
                "{comparison} is not one of the SHMEM_CMP_ constants"
            ));
        };
        let width = usize::from(element.width);
        if word.addr() & (width - 1) != 0 {
            process::abort_job(format_args!(
                "a wait or test of {width} bytes at {word:p}: that address is not aligned"
            ));
        }
        Self {
            width,
            accepted,
            bias: i64::from(element.kind == Kind::Unsigned) << 63,
        }
    }

    /// Both, widened as if they were signed.
    ///
    /// # Safety
    /// Both must be readable integers of the width, and `word` aligned like the one given to `new`.
    #[inline(always)]
    unsafe fn read(self, word: *mut u8, value: *const u8) -> [i64; 2] {
        macro_rules! read {
            ($atomic:ty, $type:ty) => {
                [
                    <$atomic>::from_ptr(word.cast()).load(Acquire).into(),
                    value.cast::<$type>().read_unaligned().into(),
                ]
            };
        }
        // SAFETY: as the caller promises. The Acquire pairs with the writer's fence, quiet or signal,
        // or with the fence before each put by frames.
        unsafe {
            match self.width {
                2 => read!(AtomicI16, i16),
                4 => read!(AtomicI32, i32),
                _ => read!(AtomicI64, i64),
            }
        }
    }

    /// # Safety
    /// As for [`Comparison::read`].
    #[inline(always)]
    pub unsafe fn holds(self, word: *mut u8, value: *const u8) -> bool {
        // SAFETY: as the caller promises.
        let [found, value] = unsafe { self.read(word, value) };
        let order = (found ^ self.bias).cmp(&(value ^ self.bias));
        self.accepted >> (order as i8 + 1) & 1 != 0
    }

    /// Such as "to be >= 2; it holds 1".
    fn describe(self, [found, value]: [i64; 2]) -> String {
        /// By `accepted`, which is never none or all.
        const SIGNS: [&str; 6] = ["<", "==", "<=", ">", "!=", ">="];
        let [found, value] = [found, value].map(|number| match self.bias {
            0 => number.to_string(),
            _ => (number as u64 & u64::MAX >> (64 - 8 * self.width)).to_string(),
        });
        let sign = SIGNS[usize::from(self.accepted) - 1];
        format!("to be {sign} {value}; it holds {found}")
    }
}

/// The words of one wait or test, each with its condition. Whoever makes one vouches for its arrays,
/// and keeps it within that call.
#[derive(Clone, Copy)]
struct Words<'a> {
    segments: &'a Segments,
    comparison: Comparison,
    start: *mut u8,
    count: usize,
    /// Null, or for each word whether to leave it out.
    status: *const c_int,
    values: *const u8,
    /// Bytes from one word's value to the next one's.
    value_step: usize,
}

impl Words<'_> {
    /// The indices of those that are not left out.
    #[inline(always)]
    fn watched(self) -> impl Iterator<Item = usize> {
        (0..self.count).filter(move |&at| self.is_watched(at))
    }

    #[inline(always)]
    fn is_watched(self, at: usize) -> bool {
        // SAFETY: whoever made `self` has vouched for `count` elements.
        at < self.count && (self.status.is_null() || unsafe { *self.status.add(at) } == 0)
    }

    /// A word and its value, which are as [`Comparison::read`] needs them.
    #[inline(always)]
    fn pair(self, at: usize) -> (*mut u8, *const u8) {
        assert!(at < self.count);
        (
            self.start.wrapping_add(at * self.comparison.width),
            self.values.wrapping_add(at * self.value_step),
        )
    }

    #[inline(always)]
    fn holds(self, at: usize) -> bool {
        let (word, value) = self.pair(at);
        // SAFETY: whoever made `self` has vouched for each pair.
        unsafe { self.comparison.holds(word, value) }
    }

    /// What a word holds, and what it is compared with.
    fn read(self, at: usize) -> [i64; 2] {
        let (word, value) = self.pair(at);
        // SAFETY: whoever made `self` has vouched for each pair.
        unsafe { self.comparison.read(word, value) }
    }
}

impl Awaited for Words<'_> {
    /// From the first word to the last, which may be left out.
    fn trigger(self) -> Trigger {
        Trigger::Write(self.start.addr()..self.start.addr() + self.count * self.comparison.width)
    }

    fn digest(self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.watched()).for_each(|at| self.read(at).hash(&mut hasher));
        hasher.finish()
    }

    fn report(self, report: &mut Report, _: &Snapshot) -> Vec<u64> {
        let unmet: Shortlist<_> = self.watched().filter(|&at| !self.holds(at)).collect();
        report.list(WAITS_FOR, &unmet, |&at| {
            let address = self.segments.describe(self.pair(at).0.addr());
            let condition = self.comparison.describe(self.read(at));
            format!("the word at {address} {condition}")
        });
        Vec::new()
    }
}

/// Waits until one word meets its condition.
///
/// # Safety
/// As for [`Comparison::holds`].
#[inline(always)]
pub unsafe fn wait_for_word(rma: &Rma, comparison: Comparison, word: *mut u8, value: *const u8) {
    let words = Words {
        segments: rma.pes().segments(),
        comparison,
        start: word,
        count: 1,
        status: std::ptr::null(),
        values: value,
        value_step: 0,
    };
    rma.progress().wait_until(words, || words.holds(0));
}

/// Where a search for any word starts. Repeated calls must come to return every word that meets its
/// condition, and a plain rotation could fall into step with calls on other arrays.
fn random_index(count: usize) -> usize {
    thread_local!(static STATE: Cell<u64> = const { Cell::new(0x9E37_79B9_7F4A_7C15) });
    let mut state = STATE.get();
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    STATE.set(state);
    ((u128::from(state) * count as u128) >> 64) as usize
}

fn check_arrays(pes: &Pes, watch: &Watch) {
    let lacks_indices = watch.quantity == Quantity::Some && watch.indices.is_null();
    for (name, is_null) in [
        ("ivars", watch.words.is_null()),
        ("cmp_values", watch.values.is_null()),
        ("indices", lacks_indices),
    ] {
        if is_null {
            process::abort_job(format_args!(
                "a wait or test of {} elements has NULL for {name}",
                watch.count
            ));
        }
    }
    // As with a single word, private memory is allowed: another thread may change it.
    if pes.segments().find(watch.words.addr(), 0).is_some() {
        let len = watch.element.len_of(watch.count);
        pes.locate("a wait or test", watch.words, len, pes.me() as i32);
    }
}

/// Returns what the standard's routine does: a truth value, an index or `usize::MAX`, or how many
/// indices it has stored.
///
/// # Safety
/// The arrays that are not null must have the lengths that the standard asks for.
pub unsafe fn watch(rma: &Rma, watch: &Watch) -> usize {
    let comparison = Comparison::new(watch.words, watch.element, watch.comparison);
    let (count, width) = (watch.count, comparison.width);
    if count > 0 {
        check_arrays(rma.pes(), watch);
    }
    // The caller vouches for the arrays, and all words are aligned like the first.
    let words = Words {
        segments: rma.pes().segments(),
        comparison,
        start: watch.words,
        count,
        status: watch.status,
        values: watch.values,
        value_step: if watch.is_vector { width } else { 0 },
    };
    let is_watched = |&at: &usize| words.is_watched(at);
    let holds = |&at: &usize| words.holds(at);
    let watched = || words.watched();
    let settle = |is_over: &mut dyn FnMut() -> bool| {
        if watch.blocks && watched().next().is_some() {
            return rma.progress().wait_until(words, is_over);
        }
        rma.progress().poll(1);
        is_over();
    };
    match watch.quantity {
        Quantity::All => {
            // A word that has met its condition is not looked at again.
            let mut left = watched().peekable();
            settle(&mut || {
                while left.next_if(holds).is_some() {}
                left.peek().is_none()
            });
            left.peek().is_none().into()
        }
        Quantity::Any => {
            let (start, mut found) = (random_index(count), None);
            settle(&mut || {
                let rotated = (start..count).chain(0..start);
                found = rotated.filter(is_watched).find(holds);
                found.is_some()
            });
            found.unwrap_or(usize::MAX)
        }
        Quantity::Some => {
            let mut found = 0;
            settle(&mut || {
                for at in watched().filter(holds) {
                    // SAFETY: there is room for every index, and only one pass finds any.
                    unsafe { watch.indices.add(found).write(at) };
                    found += 1;
                }
                found > 0
            });
            found
        }
    }
}
