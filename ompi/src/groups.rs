//! Ids for the communicators that Open MPI 5 makes from groups.
//!
//! Open MPI asks its launcher for each, and that call can hang if the same processes make another at
//! the same time, whatever the tags. rucx needs only an id that the members share, so each works it
//! out alone: from the tag, the members, and how often they have used both before.
//!
//! Releases: 5.0. Test: tests/ompi5, `threads_make_communicators_of_one_group`.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::transmute;
use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::imports::{self, LIBPMIX, Routine};

// These are in PMIx's binary interface.
const SUCCESS: c_int = 0;
const ERR_NOT_SUPPORTED: c_int = -47;
const TYPE_SIZE: u16 = 4;
const ASKS_FOR_ID: &CStr = c"pmix.grp.actxid";
const GIVES_ID: &CStr = c"pmix.grp.ctxid";

/// The shim carries ids of this many bits.
const ID_BITS: u32 = 62;

#[repr(C)]
struct Process {
    job: [c_char; 256],
    rank: u32,
}

/// A `pmix_info_t` begins with its key.
type Info = c_char;
type Construct = unsafe extern "C" fn(
    *const c_char,
    *const Process,
    usize,
    *const Info,
    usize,
    *mut *mut Info,
    *mut usize,
) -> c_int;
type Destruct = unsafe extern "C" fn(*const c_char, *const Info, usize) -> c_int;
type Create = unsafe extern "C" fn(usize) -> *mut Info;
type Load = unsafe extern "C" fn(*mut Info, *const c_char, *const c_void, u16) -> c_int;

/// PMIx's own routines. Replacing them there leaves a tool that wraps them its calls.
static ORIGINALS: OnceLock<(Option<Construct>, Option<Destruct>)> = OnceLock::new();
static USES: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// Open MPI destructs each group at once, and the launcher has not heard of this one.
    static OWES_DESTRUCTION: Cell<bool> = const { Cell::new(false) };
}

/// # Safety
/// Only once rucx is the chosen PML. Another needs what the launcher tells of each member.
pub unsafe fn number_without_launcher() {
    // SAFETY: both have PMIx's signatures, and a missing routine is null. Open MPI 4.1 calls neither.
    ORIGINALS.get_or_init(|| unsafe {
        let construct = imports::redirect(LIBPMIX, c"PMIx_Group_construct", construct as Routine);
        let destruct = imports::redirect(LIBPMIX, c"PMIx_Group_destruct", destruct as Routine);
        (
            transmute::<Routine, Option<Construct>>(construct),
            transmute::<Routine, Option<Destruct>>(destruct),
        )
    });
}

/// With Open MPI 4.1 this library does not link PMIx.
///
/// # Safety
/// `F` must be the routine's own type.
unsafe fn pmix<F>(name: &CStr) -> Option<F> {
    // SAFETY: the name is a C string, and the caller vouches for the type.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

/// The two sides of an intercommunicator list its members in different orders.
fn next_id(tag: &CStr, mut members: Vec<(&CStr, u32)>) -> u64 {
    members.sort_unstable();
    let mut hasher = DefaultHasher::new();
    (tag, members).hash(&mut hasher);
    let mut uses = USES.lock();
    let count = uses.entry(hasher.finish()).or_default();
    *count += 1;
    count.hash(&mut hasher);
    hasher.finish() >> (u64::BITS - ID_BITS)
}

/// # Safety
/// As the PMIx standard says.
unsafe extern "C" fn construct(
    tag: *const c_char,
    members: *const Process,
    count: usize,
    directives: *const Info,
    directive_count: usize,
    results: *mut *mut Info,
    result_count: *mut usize,
) -> c_int {
    // SAFETY: the caller's promise; each routine gets its own type.
    unsafe {
        if count > 0
            && directive_count > 0
            && CStr::from_ptr(directives) == ASKS_FOR_ID
            && let (Some(create), Some(load)) = (
                pmix::<Create>(c"PMIx_Info_create"),
                pmix::<Load>(c"PMIx_Info_load"),
            )
        {
            let members = std::slice::from_raw_parts(members, count).iter();
            let members = members.map(|member| (CStr::from_ptr(member.job.as_ptr()), member.rank));
            let id = next_id(CStr::from_ptr(tag), members.collect());
            (*results, *result_count) = (create(1), 1);
            OWES_DESTRUCTION.set(true);
            return load(
                *results,
                GIVES_ID.as_ptr(),
                (&raw const id).cast(),
                TYPE_SIZE,
            );
        }
        ORIGINALS.wait().0.map_or(ERR_NOT_SUPPORTED, |construct| {
            construct(
                tag,
                members,
                count,
                directives,
                directive_count,
                results,
                result_count,
            )
        })
    }
}

/// # Safety
/// As the PMIx standard says.
unsafe extern "C" fn destruct(tag: *const c_char, directives: *const Info, count: usize) -> c_int {
    if OWES_DESTRUCTION.take() {
        return SUCCESS;
    }
    // SAFETY: the caller's own call, passed on.
    unsafe {
        ORIGINALS.wait().1.map_or(ERR_NOT_SUPPORTED, |destruct| {
            destruct(tag, directives, count)
        })
    }
}
