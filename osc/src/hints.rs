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
#[derive(Default)]
pub struct Hints {
    pub is_noncontiguous: bool,
    alignment: String,
}

impl Hints {
    /// # Safety
    /// The window is being made.
    pub unsafe fn of(win: Win, flavor: Flavor) -> Self {
        // SAFETY: as the caller promises.
        let hint = |key, default| unsafe { win.hint(key, default) };
        PROMISES
            .into_iter()
            .for_each(|(key, default)| drop(hint(key, default)));
        let is_true =
            |value: String| ["true", "yes", "1"].contains(&value.trim().to_lowercase().as_str());
        match flavor {
            Flavor::Created | Flavor::Dynamic => Self::default(),
            _ => Self {
                is_noncontiguous: flavor == Flavor::Shared
                    && is_true(hint(c"alloc_shared_noncontig", c"false")),
                alignment: hint(c"mpi_minimum_memory_alignment", c"64"),
            },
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
