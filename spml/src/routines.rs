//! The routines that take the place of liboshmem's, and those that it lacks.
//!
//! Those that can block are exported, so that a stall's report finds their names on the stack. They
//! share the safety condition of `ffi`, Open MPI's contract.

use std::ffi::{c_int, c_long};
use std::hint::black_box;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Acquire};

use rucx::raw::AtomicOp;
use rucx_ompi::imports::{self, LIBOSHMEM, Routine};
use rucx_ompi::reduction::{Element, Kind};
use rucx_ompi::shmem::{self, TeamHandle};

use crate::ffi::{CALLS, elements};
use crate::job::job;
use crate::locks::Lock;
use crate::rma::atomic;
use crate::watch::{Comparison, wait_for_word};

type Calloc = unsafe extern "C" fn(usize, usize) -> *mut u8;

static OMPI_CALLOC: OnceLock<Calloc> = OnceLock::new();

/// # Safety
/// Once, from the SPML's `init`.
pub unsafe fn install() {
    let teams = &CALLS.teams;
    let replacements = [
        // Open MPI's routines for C and for Fortran call these, so they also serve a program that has
        // taken a routine's address already. 5.0 has a second kind of lock.
        (c"_shmem_set_lock", set_lock as Routine),
        (c"_shmem_test_lock", test_lock as Routine),
        (c"_shmem_clear_lock", clear_lock as Routine),
        (c"_shmem_mcs_set_lock", set_long_lock as Routine),
        (c"_shmem_mcs_test_lock", test_long_lock as Routine),
        (c"_shmem_mcs_clear_lock", clear_long_lock as Routine),
        // A liboshmem that was linked with -Bsymbolic-functions has no slots for those.
        (c"pshmem_set_lock", set_long_lock as Routine),
        (c"pshmem_test_lock", test_long_lock as Routine),
        (c"pshmem_clear_lock", clear_long_lock as Routine),
        // 5.0.7's returns an error code.
        (c"pshmem_signal_fetch", signal_fetch as Routine),
        // Open MPI's only call these, and print "Internal error" for results that the standard asks for.
        (c"pshmem_team_my_pe", teams.my_pe as Routine),
        (c"pshmem_team_n_pes", teams.n_pes as Routine),
        (c"pshmem_team_get_config", teams.get_config as Routine),
        (c"pshmem_team_translate_pe", teams.translate_pe as Routine),
        (c"pshmem_team_split_strided", teams.split_strided as Routine),
        (c"pshmem_team_split_2d", teams.split_2d as Routine),
        (c"pshmem_team_create_ctx", teams.create_context as Routine),
        (c"pshmem_ctx_get_team", teams.of_context as Routine),
    ];
    // SAFETY: each has the signature of the routine that it stands for, and this library stays loaded.
    unsafe {
        for (name, routine) in replacements {
            imports::redirect(LIBOSHMEM, name, routine);
        }
        let original = imports::redirect(LIBOSHMEM, c"pshmem_calloc", calloc as Routine);
        OMPI_CALLOC.get_or_init(|| std::mem::transmute::<Routine, Calloc>(original));
        imports::supply(c"shmem_team_ptr", shmem_team_ptr as Routine);
        imports::supply(
            c"shmem_signal_wait_until",
            shmem_signal_wait_until as Routine,
        );
    }
    elements::install();
}

/// Open MPI would let the product wrap round, and return a short block.
#[unsafe(export_name = "rucx_shmem_calloc")]
unsafe extern "C" fn calloc(count: usize, size: usize) -> *mut u8 {
    match count.checked_mul(size) {
        // SAFETY: the caller's own call, passed on. `black_box` keeps this frame on the stack.
        Some(_) => black_box(unsafe { OMPI_CALLOC.wait()(count, size) }),
        None => ptr::null_mut(),
    }
}

const LONG: c_int = size_of::<c_long>() as c_int;

#[unsafe(export_name = "rucx_shmem_set_lock")]
#[inline(never)]
unsafe extern "C" fn set_lock(lock: *mut u8, width: c_int) {
    // SAFETY: Open MPI's contract.
    unsafe { Lock::new(job().rma(), lock, width as usize) }.set();
    black_box(());
}

unsafe extern "C" fn test_lock(lock: *mut u8, width: c_int) -> c_int {
    // SAFETY: Open MPI's contract.
    (!unsafe { Lock::new(job().rma(), lock, width as usize) }.try_set()).into()
}

#[unsafe(export_name = "rucx_shmem_clear_lock")]
#[inline(never)]
unsafe extern "C" fn clear_lock(lock: *mut u8, width: c_int) {
    // SAFETY: Open MPI's contract.
    unsafe { Lock::new(job().rma(), lock, width as usize) }.clear();
    black_box(());
}

unsafe extern "C" fn set_long_lock(lock: *mut u8) {
    // SAFETY: Open MPI's contract.
    unsafe { set_lock(lock, LONG) }
}

unsafe extern "C" fn test_long_lock(lock: *mut u8) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe { test_lock(lock, LONG) }
}

unsafe extern "C" fn clear_long_lock(lock: *mut u8) {
    // SAFETY: Open MPI's contract.
    unsafe { clear_lock(lock, LONG) }
}

unsafe extern "C" fn signal_fetch(signal: *mut u64) -> u64 {
    let (rma, load) = (job().rma(), atomic(AtomicOp::Add, size_of::<u64>(), 0, 0));
    rma.fetch(signal.cast(), load, rma.pes().me() as c_int)
}

/// Returns the value that met the condition, which the signal need no longer hold.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn pshmem_signal_wait_until(signal: *mut u64, code: c_int, value: u64) -> u64 {
    const SIGNAL: Element = Element {
        kind: Kind::Unsigned,
        width: 8,
    };
    let comparison = Comparison::new(signal.cast(), SIGNAL, code);
    let value = (&raw const value).cast();
    // SAFETY: Open MPI's contract; the signal is aligned, and so is its copy.
    unsafe {
        loop {
            // Pairs with the Release of the put that set it.
            let mut seen = AtomicU64::from_ptr(signal).load(Acquire);
            if comparison.holds((&raw mut seen).cast(), value) {
                return seen;
            }
            wait_for_word(job().rma(), comparison, signal.cast(), value);
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn shmem_signal_wait_until(signal: *mut u64, code: c_int, value: u64) -> u64 {
    // SAFETY: Open MPI's contract.
    unsafe { pshmem_signal_wait_until(signal, code, value) }
}

/// Null for the invalid team, and for a PE that is not in the team.
#[unsafe(no_mangle)]
unsafe extern "C" fn pshmem_team_ptr(team: TeamHandle, address: *const u8, pe: c_int) -> *mut u8 {
    let team = job().teams().find(team);
    let pe = team.and_then(|team| team.members().get(pe as usize).copied());
    // SAFETY: the job runs, and Open MPI checks the address.
    pe.map_or(ptr::null_mut(), |pe| unsafe {
        shmem::pointer(address, pe as c_int)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn shmem_team_ptr(team: TeamHandle, address: *const u8, pe: c_int) -> *mut u8 {
    // SAFETY: Open MPI's contract.
    unsafe { pshmem_team_ptr(team, address, pe) }
}
