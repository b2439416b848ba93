//! Fork handlers that hold the first place for the component's.
//!
//! The component gives a forked child a private copy of the shared static data, and no other
//! handler may write a global between that copy and its use. The handlers that are registered
//! first run closest to the fork on both sides, but the component is loaded long after the program
//! can register its own.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

type Handler = Option<unsafe extern "C" fn()>;

struct Handlers {
    prepare: Handler,
    parent: Handler,
    child: Handler,
}

/// Null, or a leaked box. Not a lock, which a child could inherit while another thread holds it.
static INSTALLED: AtomicPtr<Handlers> = AtomicPtr::new(ptr::null_mut());

thread_local! {
    /// The handlers that prepared this thread's fork. Others may be installed while it is under way.
    static PREPARED: Cell<Option<&'static Handlers>> = const { Cell::new(None) };
}

/// Has every later `fork` call these, as if they had been the first given to `pthread_atfork`.
/// Any may be null. They replace those of an earlier call.
///
/// # Safety
/// The handlers must stay loaded, and be sound to call as fork handlers, until the process ends.
#[unsafe(no_mangle)]
unsafe extern "C" fn rucx_preload_on_fork(prepare: Handler, parent: Handler, child: Handler) {
    let handlers = Box::new(Handlers {
        prepare,
        parent,
        child,
    });
    // Pairs with the Acquire load in `prepare`.
    INSTALLED.store(Box::into_raw(handlers), Ordering::Release);
}

extern "C" fn prepare() {
    // SAFETY: the box is never freed or changed. Pairs with the store in `rucx_preload_on_fork`.
    PREPARED.set(unsafe { INSTALLED.load(Ordering::Acquire).as_ref() });
    call(|handlers| handlers.prepare);
}

extern "C" fn parent() {
    call(|handlers| handlers.parent);
}

extern "C" fn child() {
    call(|handlers| handlers.child);
}

fn call(pick: fn(&Handlers) -> Handler) {
    if let Some(handler) = PREPARED.get().and_then(pick) {
        // SAFETY: promised by the caller of `rucx_preload_on_fork`.
        unsafe { handler() }
    }
}

extern "C" fn register() {
    // SAFETY: the C library drops the handlers if this library is unloaded. The call needs none of
    // that library's own constructors, which have not run yet, and fails only for lack of memory.
    unsafe { libc::pthread_atfork(Some(prepare), Some(parent), Some(child)) };
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = register;
