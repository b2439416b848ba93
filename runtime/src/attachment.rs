//! The engine's life. The first component to attach starts it, and the last one to leave closes it.

use std::ffi::c_int;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use parking_lot::Mutex;
use rucx::raw::{Error, ProgressThread, Threading};
use rucx_ompi::process::ProgressHook;
use rucx_params::Config;

use crate::engine::Runtime;
use crate::failures::LossListener;
use crate::variables;

/// What the runtime must know of a component.
#[derive(Clone, Copy)]
pub struct Client {
    /// Open MPI's progress loop polls the engine through a PML. Without one the runtime sees to that.
    pub is_pml: bool,
    /// Gets the name of each peer that can no longer be reached, and the cause. It runs in any
    /// component's wait, with no lock held.
    pub on_peer_lost: Option<LossListener>,
}

struct Member {
    id: u64,
    client: Client,
    serves_peers: bool,
}

/// The running engine, and the components that have not left it.
struct Registry {
    members: Vec<Member>,
    callback: Option<ProgressHook>,
    thread: Option<ProgressThread>,
    runtime: Arc<Runtime>,
}

static REGISTRY: Mutex<Option<Registry>> = Mutex::new(None);
/// The registry's runtime, if one of its members is the PML.
static WITH_PML: AtomicPtr<Runtime> = AtomicPtr::new(std::ptr::null_mut());
/// The registry's runtime, if it has members and none is the PML.
static WITHOUT_PML: AtomicPtr<Runtime> = AtomicPtr::new(std::ptr::null_mut());

/// The runtime, if rucx is the PML.
///
/// # Safety
/// The reference must not outlive the MPI call in which it is taken.
#[inline(always)]
pub unsafe fn runtime_of_pml<'call>() -> Option<&'call Runtime> {
    // SAFETY: the PML leaves only during finalization. The Acquire pairs with `Registry::update`.
    unsafe { WITH_PML.load(Acquire).as_ref() }
}

/// The value of the performance variable at that place in their table. A tool may ask at any time, on any thread,
/// and from a signal handler. If the engine is busy just then, it gets the last value.
pub extern "C" fn read_variable(index: c_int) -> u64 {
    if let Some(registry) = REGISTRY.try_lock().as_deref().and_then(Option::as_ref)
        && let Some((stats, backlog)) = registry.runtime.worker().visit_counts()
    {
        variables::update(&stats, backlog);
    }
    variables::value(index as usize)
}

/// Serves frames while the program blocks in another PML's calls.
extern "C" fn poll_beside_other_pml() -> c_int {
    // SAFETY: components leave only while no other thread is in a call. The Acquire pairs with
    // `Registry::update`.
    let runtime = unsafe { WITHOUT_PML.load(Acquire).as_ref() };
    runtime.map_or(0, |runtime| runtime.worker().progress(()) as c_int)
}

impl Registry {
    /// Brings all that depends on the members in line with them.
    fn update(&mut self) {
        let clients = || self.members.iter().map(|member| member.client);
        let has_pml = clients().any(|client| client.is_pml);
        let needs_callback = !has_pml && !self.members.is_empty();
        for (place, is_set) in [(&WITH_PML, has_pml), (&WITHOUT_PML, needs_callback)] {
            let runtime = Arc::as_ptr(&self.runtime).cast_mut();
            place.store(
                if is_set {
                    runtime
                } else {
                    std::ptr::null_mut()
                },
                Release,
            );
        }
        let listeners = clients().filter_map(|client| client.on_peer_lost);
        self.runtime.failures().set_listeners(listeners.collect());
        if needs_callback != self.callback.is_some() {
            self.callback = needs_callback.then(|| ProgressHook::new(poll_beside_other_pml));
        }
        if let Some(thread) = &self.thread {
            thread.serve_peers(self.members.iter().any(|member| member.serves_peers));
        }
    }
}

/// A component's share in the runtime.
pub struct Attachment {
    runtime: Arc<Runtime>,
    id: u64,
}

impl Attachment {
    /// Starts the engine unless it is running, in which case `config` and `threading` are not used.
    pub fn new(
        config: impl FnOnce() -> Config,
        threading: Threading,
        client: Client,
    ) -> Result<Self, Error> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let mut registry = REGISTRY.lock();
        let registry = match &mut *registry {
            Some(registry) => registry,
            none => none.insert(Registry {
                members: Vec::new(),
                callback: None,
                thread: None,
                runtime: Arc::new(Runtime::start(config(), threading)?),
            }),
        };
        let (runtime, id) = (registry.runtime.clone(), NEXT_ID.fetch_add(1, Relaxed));
        registry.members.push(Member {
            id,
            client,
            serves_peers: false,
        });
        registry.update();
        Ok(Self { runtime, id })
    }

    /// Has a thread finish what calls leave behind. With `serves_peers` it also serves peers' accesses,
    /// until this component leaves.
    pub fn start_progress_thread(&self, serves_peers: bool) -> Result<(), Error> {
        let mut registry = REGISTRY.lock();
        let registry = registry.as_mut().expect("the component has not left");
        if registry.thread.is_none() {
            registry.thread = Some(ProgressThread::start(self.worker())?);
        }
        let own = registry.members.iter_mut().find(|one| one.id == self.id);
        own.expect("the component has not left").serves_peers = serves_peers;
        registry.update();
        Ok(())
    }

    /// For a component that is finalizing. The last one closes the engine, and waits for what is
    /// under way, such as sends whose requests were freed. Dropping the attachment leaves without that.
    pub fn leave(&self) {
        let is_alone = |all: &Registry| all.members.iter().all(|member| member.id == self.id);
        if REGISTRY.lock().as_ref().is_some_and(is_alone) {
            self.runtime.close();
        }
        self.detach();
    }

    fn detach(&self) {
        REGISTRY.lock().take_if(|registry| {
            registry.members.retain(|member| member.id != self.id);
            registry.update();
            registry.members.is_empty()
        });
    }
}

impl Deref for Attachment {
    type Target = Runtime;

    #[inline(always)]
    fn deref(&self) -> &Runtime {
        &self.runtime
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.detach();
    }
}
