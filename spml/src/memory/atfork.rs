//! Fork handlers that run closer to the fork than all others, however late they are installed.
//!
//! The program's own handlers write static data, which has to be the child's own by then, and before
//! the fork they must have finished. Only the first entry in the C library's list has that place. No
//! call offers it, so that entry gets handlers which run ours inside its own.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::executable;
use super::fork::{self, ForkLock};
use super::pages::pointer;

type Handler = unsafe extern "C" fn();

const PREPARE: usize = 0;
const PARENT: usize = 1;
const CHILD: usize = 2;

/// The list as glibc has kept it since 2.28. The entries follow it until there are too many for that.
#[repr(C)]
struct List {
    used: AtomicUsize,
    allocated: AtomicUsize,
    /// Each starts with its three handlers.
    entries: AtomicUsize,
}

/// `None` if the C library keeps its list in some other way.
static LIST: OnceLock<Option<&'static List>> = OnceLock::new();
/// The first entry's own handlers.
static DISPLACED: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];

/// Looks in the C library's data for a list in which `keep_first_place` has an entry.
fn find_list() -> Option<&'static List> {
    const WORD: usize = size_of::<usize>();
    const MOST_ENTRIES: usize = 256;
    // Since 2.36 an entry has a number as well as its handlers and their owner.
    const ENTRY_WORDS: [usize; 2] = [4, 5];
    // SAFETY: the call has no conditions.
    let within = unsafe { libc::gnu_get_libc_version() }.addr();
    let range = |header: &libc::Elf64_Phdr, base: usize| {
        let start = base + header.p_vaddr as usize;
        start..start + header.p_memsz as usize
    };
    let is_libc = |(headers, base): executable::Loaded| {
        (headers.iter()).any(|header| range(header, base).contains(&within))
    };
    // SAFETY: the C library is never unloaded.
    let (headers, base) = unsafe { executable::find_loaded(&is_libc) }?;
    let is_data = |header: &&libc::Elf64_Phdr| {
        header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_W != 0
    };
    let data = range(headers.iter().rfind(is_data)?, base);
    let first = data.start.next_multiple_of(WORD);
    // SAFETY: the words are aligned and stay mapped, and any bytes make one.
    let words: &[AtomicUsize] =
        unsafe { std::slice::from_raw_parts(pointer(first), (data.end - first) / WORD) };
    let word = |at: usize| words.get(at).map_or(0, |word| word.load(SeqCst));
    let is_list = |&at: &usize| {
        let (used, allocated, entries) = (word(at), word(at + 1), at + 3);
        let is_ours = |index| word(entries + index) == keep_first_place as Handler as usize;
        word(at + 2) == first + entries * WORD
            && (used..=MOST_ENTRIES).contains(&allocated)
            && (0..used).any(|entry| ENTRY_WORDS.iter().any(|len| is_ours(entry * len)))
    };
    // SAFETY: those three words are a list.
    (0..words.len())
        .find(is_list)
        .map(|at| unsafe { &*pointer(first + at * WORD) })
}

/// Runs before every fork, since the first entry goes if its library is unloaded.
extern "C" fn keep_first_place() {
    let Some(Some(list)) = LIST.get() else {
        return;
    };
    let _lock = ForkLock::acquire();
    // SAFETY: the list holds at least this function's entry. The C library moves it only as it grows,
    // and only reads the handlers.
    let first: &[AtomicUsize; 3] = unsafe { &*pointer(list.entries.load(SeqCst)) };
    // A fork that is under way may miss the preparation, but must not miss its undoing.
    for (slot, ours) in [
        (CHILD, child as Handler),
        (PARENT, parent),
        (PREPARE, prepare),
    ] {
        let theirs = first[slot].load(SeqCst);
        if theirs != ours as usize {
            DISPLACED[slot].store(theirs, SeqCst);
            first[slot].store(ours as usize, SeqCst);
        }
    }
}

fn call_displaced(slot: usize) {
    // SAFETY: it is null, or the handler that the C library would have called at this point.
    unsafe {
        if let Some(handler) =
            std::mem::transmute::<usize, Option<Handler>>(DISPLACED[slot].load(SeqCst))
        {
            handler();
        }
    }
}

extern "C" fn prepare() {
    call_displaced(PREPARE);
    fork::prepare();
}

extern "C" fn parent() {
    fork::resume_parent();
    call_displaced(PARENT);
}

unsafe extern "C" fn child() {
    // SAFETY: the C library calls this in the child.
    unsafe { fork::start_child() };
    call_displaced(CHILD);
}

/// Returns whether the handlers have the first place, so that the program's own will find a child's
/// memory private too. Otherwise they are ordinary ones.
pub fn install() -> bool {
    let register = || {
        // SAFETY: this library is never unloaded.
        unsafe {
            libc::pthread_atfork(Some(keep_first_place), None, None);
            find_list().or_else(|| {
                libc::pthread_atfork(Some(prepare), Some(parent), Some(child));
                None
            })
        }
    };
    let is_first = LIST.get_or_init(register).is_some();
    keep_first_place();
    is_first
}
