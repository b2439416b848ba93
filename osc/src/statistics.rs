//! Counts of the accesses that this process has made.

use parking_lot::Mutex;
use rucx_ompi::process;

/// The request forms count as their plain ones.
#[derive(Clone, Copy)]
pub enum Routine {
    Put,
    Get,
    Accumulate,
    GetAccumulate,
    FetchAndOp,
    CompareAndSwap,
}

const NAMES: [&str; 6] = [
    "put",
    "get",
    "accumulate",
    "get_accumulate",
    "fetch_and_op",
    "compare_and_swap",
];

/// By routine: its calls, those of them that were loads and stores, and their bytes.
static TALLIES: Mutex<[[u64; 3]; NAMES.len()]> = Mutex::new([[0; 3]; NAMES.len()]);

#[cold]
pub fn count(routine: Routine, is_mapped: bool, len: usize) {
    let tally = &mut TALLIES.lock()[routine as usize];
    *tally = [
        tally[0] + 1,
        tally[1] + u64::from(is_mapped),
        tally[2] + len as u64,
    ];
}

/// Prints what has been counted, and starts afresh.
pub fn print() {
    for (name, [calls, mapped, bytes]) in
        NAMES.into_iter().zip(std::mem::take(&mut *TALLIES.lock()))
    {
        if calls > 0 {
            process::print(format_args!(
                " stats: window={name} calls={calls} mapped_calls={mapped} bytes={bytes}"
            ));
        }
    }
}
