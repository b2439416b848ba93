//! The components of a process that rucx cannot serve. They say why only to a job that asks for rucx.

use std::env;
use std::ffi::{CStr, c_int};
use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::host;

/// OPAL_ERR_NOT_AVAILABLE, the one error that Open MPI does not report.
const NOT_AVAILABLE: c_int = -16;
const MCA_VERSION: [c_int; 3] = [2, 1, 0];
/// `rucx doctor` sets the last.
const ASKING_WHY: [&str; 3] = [
    "RUCX_VERBOSE",
    "OMPI_MCA_pml_rucx_verbose",
    "OMPI_MCA_pml_base_verbose",
];

static REASON: OnceLock<String> = OnceLock::new();

pub fn keep_reason(reason: String) {
    REASON.get_or_init(|| reason);
}

/// The start of every component struct of that MCA version, which all releases since 2.0 have.
#[repr(C)]
pub struct StandIn {
    mca_version: [c_int; 3],
    project: Named<16>,
    framework: Named<32>,
    component: Named<64>,
    open_close_and_query: [usize; 3],
    register_params: extern "C" fn() -> c_int,
}

#[repr(C)]
struct Named<const ROOM: usize> {
    name: [u8; ROOM],
    version: [c_int; 3],
}

impl<const ROOM: usize> Named<ROOM> {
    fn new(text: &CStr) -> Self {
        let mut name = [0; ROOM];
        name[..text.count_bytes()].copy_from_slice(text.to_bytes());
        Self {
            name,
            version: [0; 3],
        }
    }
}

impl StandIn {
    pub fn of(framework: &CStr) -> Self {
        Self {
            mca_version: MCA_VERSION,
            project: Named::new(c"ompi"),
            framework: Named::new(framework),
            component: Named::new(c"rucx"),
            open_close_and_query: [0; 3],
            register_params: step_aside,
        }
    }
}

/// The first call that Open MPI makes of a component, and after this answer the last.
extern "C" fn step_aside() -> c_int {
    static HAS_TOLD: AtomicBool = AtomicBool::new(false);
    let rank = env::var("PMIX_RANK").ok();
    let is_named = [c"pml", c"spml", c"osc"].into_iter().any(names_rucx);
    if let Some(reason) = REASON.get()
        && (is_named || ASKING_WHY.into_iter().any(is_on))
        && !HAS_TOLD.swap(true, Ordering::Relaxed)
    {
        let label = rank.as_ref().map(|rank| format!("[{rank}]"));
        let line = format!("rucx{}: {reason}\n", label.unwrap_or_default());
        // One write keeps the lines of several ranks apart.
        let _ = io::stderr().write_all(line.as_bytes());
    }
    if is_named && rank.is_some() {
        host::end_job();
    }
    NOT_AVAILABLE
}

fn names_rucx(framework: &CStr) -> bool {
    let list = host::selection(framework).unwrap_or_default();
    !list.starts_with('^') && list.split(',').any(|name| name.trim() == "rucx")
}

fn is_on(variable: &str) -> bool {
    env::var(variable).is_ok_and(|value| !matches!(value.trim(), "" | "0"))
}
