//! A copy whose stores go straight to memory. It is ordered before any later store.

#[cfg(target_arch = "x86_64")]
pub(crate) fn copy_past_cache(from: &[u8], to: &mut [u8]) {
    use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};

    #[repr(C, align(64))]
    struct Line([__m128i; 4]);

    assert!(from.len() == to.len());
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
pub(crate) fn copy_past_cache(from: &[u8], to: &mut [u8]) {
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
            let (mut to, mut expected) = (vec![0; 400], vec![0; 400]);
            copy_past_cache(&from[3..][..len], &mut to[start..][..len]);
            expected[start..][..len].copy_from_slice(&from[3..][..len]);
            assert_eq!(to, expected);
        }
    }
}
