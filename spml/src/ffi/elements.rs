//! The routines for single elements and for strides, which a program calls here without passing liboshmem.
//!
//! Its checks and its two indirect calls cost more than a direct access does. Whatever is not such an
//! access goes on to its routine, which finds the mistakes. A profiler's routines stay in place.

use std::ffi::{CStr, c_char, c_int};
use std::mem::transmute_copy;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use rucx::raw::{AtomicOp, MappedRange};
use rucx_ompi::imports::{self, LIBOSHMEM, Routine};

use super::access::{self, GET, PUT};
use crate::context::default_handle;
use crate::counters;
use crate::rma::{atomic, width};

// The kinds of routine.
const P: usize = 0;
const G: usize = 1;
const IPUT: usize = 2;
const IGET: usize = 3;
const FETCH_ADD: usize = 4;
const SUFFIXES: [&str; 5] = ["p", "g", "iput", "iget", "atomic_fetch_add"];

/// liboshmem's routines, by type and kind. Each is set before a call can reach ours.
static THEIRS: [[AtomicPtr<()>; SUFFIXES.len()]; TYPES] =
    [const { [const { AtomicPtr::new(std::ptr::null_mut()) }; SUFFIXES.len()] }; TYPES];
const TYPES: usize = 14;

/// # Safety
/// `F` is the type of that routine.
#[inline(always)]
unsafe fn theirs<F>(of_type: usize, kind: usize) -> F {
    // SAFETY: as the caller promises.
    unsafe { transmute_copy(&THEIRS[of_type][kind].load(Relaxed)) }
}

/// The number of the type that routines call `name`, and ours for it. Floating-point types have no
/// `atomic_fetch_add`, so that one is never asked for.
fn ours(name: &str) -> Option<(usize, [Routine; SUFFIXES.len()])> {
    fn of<T: Copy + Default, const TYPE: usize>() -> (usize, [Routine; SUFFIXES.len()]) {
        let routines = [
            put::<T, TYPE> as Routine,
            get::<T, TYPE> as Routine,
            strided::<T, TYPE, PUT> as Routine,
            strided::<T, TYPE, GET> as Routine,
            fetch_add::<T, TYPE> as Routine,
        ];
        (TYPE, routines)
    }
    Some(match name {
        "int" => of::<u32, 0>(),
        "uint" => of::<u32, 1>(),
        "int32" => of::<u32, 2>(),
        "uint32" => of::<u32, 3>(),
        "long" => of::<u64, 4>(),
        "ulong" => of::<u64, 5>(),
        "longlong" => of::<u64, 6>(),
        "ulonglong" => of::<u64, 7>(),
        "int64" => of::<u64, 8>(),
        "uint64" => of::<u64, 9>(),
        "size" => of::<u64, 10>(),
        "ptrdiff" => of::<u64, 11>(),
        "float" => of::<f32, 12>(),
        "double" => of::<f64, 13>(),
        _ => return None,
    })
}

/// Takes the calls of those routines that the loaded files import.
pub fn install() {
    unsafe extern "C" fn take(name: *const c_char, routine: Routine) {
        // SAFETY: the shim passes a string.
        let name = unsafe { CStr::from_ptr(name) };
        if let Some((of_type, suffix)) =
            (name.to_str().ok()).and_then(|name| name.strip_prefix("shmem_")?.split_once('_'))
            && let Some((of_type, routines)) = ours(of_type)
            && let Some(kind) = SUFFIXES.iter().position(|&known| known == suffix)
        {
            THEIRS[of_type][kind].store(routine.cast_mut().cast(), Relaxed);
            // SAFETY: ours has that routine's signature, and this library stays loaded.
            unsafe { imports::take_calls(name, routine, routines[kind]) };
        }
    }
    imports::for_each_import(LIBOSHMEM, c"shmem_", take);
}

unsafe extern "C" fn put<T: Copy, const TYPE: usize>(address: *mut u8, value: T, pe: c_int) {
    let (len, mut local) = (size_of::<T>(), value);
    // SAFETY: the routine's contract, and that is its type.
    unsafe {
        match access::find_word(default_handle(), address, width(len), pe) {
            Some((target, word)) if access::copy::<PUT>(word, (&raw mut local).cast(), len) => {
                access::written(target, address, len);
            }
            _ => theirs::<unsafe extern "C" fn(*mut u8, T, c_int)>(TYPE, P)(address, value, pe),
        }
    }
}

unsafe extern "C" fn get<T: Copy + Default, const TYPE: usize>(address: *mut u8, pe: c_int) -> T {
    let (len, mut local) = (size_of::<T>(), T::default());
    // SAFETY: the routine's contract, and that is its type.
    unsafe {
        match access::find_word(default_handle(), address, width(len), pe) {
            Some((_, word)) if access::copy::<GET>(word, (&raw mut local).cast(), len) => {
                access::count_read(len);
                local
            }
            _ => theirs::<unsafe extern "C" fn(*mut u8, c_int) -> T>(TYPE, G)(address, pe),
        }
    }
}

unsafe extern "C" fn fetch_add<T: Copy + Default, const TYPE: usize>(
    address: *mut u8,
    value: T,
    pe: c_int,
) -> T {
    let (len, mut previous) = (size_of::<T>(), T::default());
    // SAFETY: the routine's contract, and that is its type. `T` is an integer of `len` bytes.
    unsafe {
        let operand = match len {
            4 => transmute_copy::<T, u32>(&value).into(),
            _ => transmute_copy(&value),
        };
        let add = atomic(AtomicOp::Add, len, operand, 0);
        let Some(found) = access::try_atomic(default_handle(), address, add, pe) else {
            return theirs::<unsafe extern "C" fn(*mut u8, T, c_int) -> T>(TYPE, FETCH_ADD)(
                address, value, pe,
            );
        };
        access::hand_back(found, address, add, (&raw mut previous).cast());
    }
    previous
}

unsafe extern "C" fn strided<T, const TYPE: usize, const IS_PUT: bool>(
    target: *mut u8,
    source: *mut u8,
    target_stride: isize,
    source_stride: isize,
    count: usize,
    pe: c_int,
) {
    let (mut remote, mut local) = ((target, target_stride), (source, source_stride));
    if IS_PUT == GET {
        (remote, local) = (local, remote);
    }
    // SAFETY: the routine's contract, and that is its type.
    unsafe {
        if try_strided::<T, IS_PUT>(remote, local, count, pe).is_none() {
            type Strided = unsafe extern "C" fn(*mut u8, *mut u8, isize, isize, usize, c_int);
            let routine = theirs::<Strided>(TYPE, if IS_PUT { IPUT } else { IGET });
            routine(target, source, target_stride, source_stride, count, pe);
        }
    }
}

/// Moves all the elements if all that they span is mapped, and otherwise none. Each side is a start and a stride.
#[inline(always)]
unsafe fn try_strided<T, const IS_PUT: bool>(
    (address, remote_stride): (*mut u8, isize),
    (local, local_stride): (*mut u8, isize),
    count: usize,
    pe: c_int,
) -> Option<()> {
    let len = size_of::<T>();
    let step = |stride| {
        usize::try_from(stride)
            .ok()
            .filter(|&stride| stride > 0)?
            .checked_mul(len)
    };
    let (remote_step, local_step) = (step(remote_stride)?, step(local_stride)?);
    let span = count
        .checked_sub(1)?
        .checked_mul(remote_step)?
        .checked_add(len)?;
    // SAFETY: the default context lasts, and the routine's contract covers the local elements. Each remote
    // one lies within the span.
    unsafe {
        let target = access::find(default_handle(), pe)?;
        let start = target.mapped().bytes(address, span)?.locate(0, span)?;
        for index in 0..count {
            let element = MappedRange::new(start.add(index * remote_step), len);
            access::copy::<IS_PUT>(element, local.add(index * local_step), len);
        }
        counters::count_further(IS_PUT, count - 1, len);
        match IS_PUT {
            PUT => access::written_within(target, address, span, len),
            GET => access::count_read(len),
        };
    }
    Some(())
}
