//! `MPI_Allreduce`, for short data with no gaps and a predefined operation.

use std::ffi::c_int;

use rucx::raw::collective::{Buffers, DirectAllreduce};
use rucx_ompi::coll::{DECLINED, Op};
use rucx_ompi::{Comm, Datatype};

use crate::channel;

const MOST_BYTES: usize = 256;

/// # Safety
/// As for `MPI_Allreduce`.
pub unsafe extern "C" fn allreduce(
    source: *const u8,
    target: *mut u8,
    count: usize,
    datatype: Datatype,
    op: Op,
    comm: Comm,
    tag: c_int,
) -> c_int {
    let Some(len @ 1..=MOST_BYTES) = datatype.basic_size().map(|size| size * count) else {
        return DECLINED;
    };
    // With a program's own operation, ranks may describe the same data by different types.
    if !op.is_predefined() {
        return DECLINED;
    }
    // SAFETY: the schedule reduces only whole terms, one after another in aligned scratch memory.
    let kernel = |from: &[u8], into: &mut [u8]| unsafe { op.reduce(from, into, count, datatype) };
    let buffers = Buffers::new((source, len), (target, len));
    // SAFETY: the program keeps MPI's rules for its buffers.
    unsafe { channel::run(DirectAllreduce { len, kernel }, buffers, comm, tag) }
}
