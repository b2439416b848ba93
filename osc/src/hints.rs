//! The standard's info keys.

use std::ffi::CStr;

use rucx_ompi::osc::{ERR_ARG, Flavor, Win};

use crate::fault::{Fault, Outcome};

/// With their defaults. rucx is as fast without these promises, and only shows them.
const PROMISES: [(&CStr, &CStr); 5] = [
    (c"no_locks", c"false"),
    (c"accumulate_ordering", c"rar,raw,war,waw"),
    (c"accumulate_ops", c"same_op_no_op"),
    (c"same_size", c"false"),
    (c"same_disp_unit", c"false"),
];

/// What this process has asked of the memory that a window allocates.
pub struct Hints {
    pub is_noncontiguous: bool,
    alignment: String,
}

impl Hints {
    /// # Safety
    /// The window is being made.
    pub unsafe fn of(win: Win, flavor: Flavor) -> Self {
        const NONCONTIGUOUS: &CStr = c"alloc_shared_noncontig";
        let of_flavor = (flavor == Flavor::Shared).then_some((NONCONTIGUOUS, c"false"));
        for (key, default) in PROMISES.into_iter().chain(of_flavor) {
            // SAFETY: as the caller promises, and these keys are short enough.
            unsafe { win.show_hint(key, default) };
        }
        let is_true =
            |value: String| ["true", "yes", "1"].contains(&value.trim().to_lowercase().as_str());
        Self {
            is_noncontiguous: win.hint(NONCONTIGUOUS).is_some_and(is_true),
            alignment: win
                .hint(c"mpi_minimum_memory_alignment")
                .unwrap_or_else(|| "1".into()),
        }
    }

    /// A power of two.
    pub fn alignment(&self) -> Outcome<usize> {
        let alignment = self
            .alignment
            .trim()
            .parse()
            .ok()
            .filter(|&bytes: &usize| bytes.is_power_of_two() && bytes <= 1 << 40);
        alignment.ok_or_else(|| {
            Fault::mistake(
                ERR_ARG,
                format_args!(
                    "mpi_minimum_memory_alignment is {:?}, and must be a power of two",
                    self.alignment
                ),
            )
        })
    }
}
