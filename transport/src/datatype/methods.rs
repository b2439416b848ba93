//! The methods by which many bytes are copied. Each copy is ordered before any later store.

use std::cell::Cell;
use std::ptr::copy_nonoverlapping;

use rucx_params::CopyMethod;

/// Below this length `memcpy` is a few vector moves, which nothing beats.
const LEAST_CHOSEN: usize = 2048;

thread_local! {
    /// Vector moves are never far from the best. `rep movsb` can be 1.7 times slower where the source
    /// lies in another core's cache and the target in none.
    static METHOD: Cell<CopyMethod> = const { Cell::new(CopyMethod::Vector) };
}

/// Has the long copies that `work` makes, however deep within it, use `method`.
#[inline(always)]
pub(crate) fn with_method<R>(method: CopyMethod, work: impl FnOnce() -> R) -> R {
    let is_unusual = method != CopyMethod::Vector;
    if is_unusual {
        METHOD.set(method);
    }
    let result = work();
    if is_unusual {
        METHOD.set(CopyMethod::Vector);
    }
    result
}

/// # Safety
/// Both ranges must be valid, and they must not overlap.
#[inline(always)]
pub(super) unsafe fn copy_long(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller vouches for the ranges.
    unsafe {
        match len {
            ..LEAST_CHOSEN => copy_nonoverlapping(from, to, len),
            _ => copy_as_chosen(from, to, len),
        }
    }
}

/// # Safety
/// As for [`copy_long`].
#[inline(never)]
unsafe fn copy_as_chosen(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller vouches for the ranges.
    unsafe { copy_through_cache(METHOD.get(), from, to, len) }
}

/// # Safety
/// As for [`copy_long`].
#[inline(always)]
pub(super) unsafe fn copy_lines(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller vouches for the ranges.
    unsafe {
        match len {
            ..LEAST_CHOSEN => copy_nonoverlapping(from, to, len),
            _ => copy_through_cache(CopyMethod::String, from, to, len),
        }
    }
}

/// Asks for a cache line, and does not wait for it.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(crate) fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    #[allow(unused_unsafe, reason = "Rust 1.88 needs it")]
    // SAFETY: any address will do.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
}

/// Has this core take the line for a store that is to come.
#[inline(always)]
pub(crate) fn prefetch_to_write(address: *const u8) {
    // SAFETY: a prefetch changes no visible state and never faults.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

#[inline]
pub(crate) fn copy_by(method: CopyMethod, from: &[u8], to: &mut [u8]) {
    assert!(from.len() == to.len());
    match method {
        CopyMethod::Streaming => copy_past_cache(from, to),
        // SAFETY: the slices are equally long, and a mutable one overlaps no other.
        _ => unsafe { copy_through_cache(method, from.as_ptr(), to.as_mut_ptr(), to.len()) },
    }
}

/// # Safety
/// As for [`copy_long`].
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
unsafe fn copy_through_cache(method: CopyMethod, from: *const u8, to: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if method == CopyMethod::String {
        // SAFETY: the caller vouches for the ranges, and the direction flag is clear in Rust. The
        // instruction's stores may pass each other, but no later store passes them.
        return unsafe {
            std::arch::asm!(
                "rep movsb",
                inout("rsi") from => _,
                inout("rdi") to => _,
                inout("rcx") len => _,
                options(nostack, preserves_flags),
            )
        };
    } else if len >= 64 && is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has the instructions, and the caller vouches for the ranges.
        return unsafe { copy_with_avx2(from, to, len) };
    }
    // SAFETY: the caller vouches for the ranges.
    unsafe { copy_nonoverlapping(from, to, len) }
}

/// # Safety
/// As for [`copy_long`], with `len` at least 64.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn copy_with_avx2(from: *const u8, to: *mut u8, len: usize) {
    use std::arch::x86_64::{_mm256_loadu_si256, _mm256_storeu_si256};
    const LINE: usize = 64;
    const AHEAD: usize = 2048;

    // SAFETY: every `at` below leaves a whole line before `len`.
    let copy_line = |at: usize| unsafe {
        let halves = [at, at + LINE / 2].map(|at| (at, _mm256_loadu_si256(from.add(at).cast())));
        halves
            .into_iter()
            .for_each(|(at, half)| _mm256_storeu_si256(to.add(at).cast(), half));
    };
    copy_line(0);
    let mut at = LINE - to.addr() % LINE;
    // Fetching past the end would take lines that a ring's writer is filling.
    while at + AHEAD < len {
        prefetch(from.wrapping_add(at + AHEAD));
        copy_line(at);
        at += LINE;
    }
    while at + LINE < len {
        copy_line(at);
        at += LINE;
    }
    copy_line(len - LINE);
}

#[cfg(target_arch = "x86_64")]
fn copy_past_cache(from: &[u8], to: &mut [u8]) {
    use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};

    #[repr(C, align(64))]
    struct Line([__m128i; 4]);

    // SAFETY: any bytes are a valid line.
    let (before, lines, after) = unsafe { to.align_to_mut::<Line>() };
    let (first, rest) = from.split_at(before.len());
    let (middle, last) = rest.split_at(size_of_val(lines));
    for (line, source) in lines.iter_mut().zip(middle.chunks_exact(size_of::<Line>())) {
        for (part, source) in line
            .0
            .iter_mut()
            .zip(source.chunks_exact(size_of::<__m128i>()))
        {
            // SAFETY: `source` has 16 bytes and `part` is aligned. The fence below comes before
            // anything else touches these lines.
            unsafe { _mm_stream_si128(part, _mm_loadu_si128(source.as_ptr().cast())) };
        }
    }
    after.copy_from_slice(last);
    before.copy_from_slice(first);
    // SAFETY: every x86-64 processor has this. A Release store alone does not order streaming ones.
    unsafe { _mm_sfence() };
}

#[cfg(not(target_arch = "x86_64"))]
fn copy_past_cache(from: &[u8], to: &mut [u8]) {
    to.copy_from_slice(from);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_range_is_copied_at_any_alignment() {
        let from: Vec<u8> = (0..400).map(|index| (index % 251) as u8 + 1).collect();
        for (start, len) in
            (0..70).flat_map(|start| [0, 1, 63, 64, 129, 300].map(|len| (start, len)))
        {
            for method in [
                CopyMethod::Vector,
                CopyMethod::String,
                CopyMethod::Streaming,
            ] {
                let (mut to, mut expected) = (vec![0; 400], vec![0; 400]);
                copy_by(method, &from[3..][..len], &mut to[start..][..len]);
                expected[start..][..len].copy_from_slice(&from[3..][..len]);
                assert_eq!(to, expected);
            }
        }
    }
}
