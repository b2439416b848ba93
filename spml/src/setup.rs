//! What exists from the SPML's start to its end, whether or not the PEs have met.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use rucx::raw::{Error, Threading};
use rucx_ompi::process;
use rucx_runtime::{Attachment, Client};

use crate::memory::backing::Backing;
use crate::memory::{atfork, heap, interposed};
use crate::{counters, progress};

static SETUP: Mutex<Option<Setup>> = Mutex::new(None);

pub struct Setup {
    runtime: Arc<Attachment>,
    /// Absent if the user has chosen another sshmem component.
    heap: Option<Range<usize>>,
}

impl Setup {
    pub fn start(threading: Threading) -> Result<(), Error> {
        let client = Client {
            is_pml: false,
            on_peer_lost: Some(progress::note_lost_peer),
        };
        let runtime = Arc::new(Attachment::new(rucx_runtime::configure, threading, client)?);
        runtime.begin_report();
        *SETUP.lock() = Some(Self {
            runtime,
            heap: None,
        });
        Ok(())
    }

    pub fn with<R>(work: impl FnOnce(&mut Self) -> R) -> R {
        work(SETUP.lock().as_mut().expect("the SPML has started"))
    }

    /// # Safety
    /// Nothing may use the heap any more.
    pub unsafe fn stop() {
        let Some(setup) = SETUP.lock().take() else {
            return;
        };
        if let Some(line) = counters::line().filter(|_| setup.runtime.config().stats) {
            process::print(format_args!(" stats: {line}"));
        }
        setup.runtime.leave();
        if let Some(heap) = setup.heap {
            // SAFETY: as the caller promises.
            unsafe { heap::destroy(heap) };
        }
    }

    pub fn runtime(&self) -> &Arc<Attachment> {
        &self.runtime
    }

    /// Returns its start.
    pub fn create_heap(&mut self, len: usize) -> Result<usize, String> {
        let heap = heap::create(len, self.create_backing(len))?;
        Ok(self.heap.insert(heap).start)
    }

    /// The one that came with the heap, or else one for static data alone.
    pub fn backing(&self) -> Option<&'static Backing> {
        match self.heap {
            Some(_) => Backing::get(),
            None => self.create_backing(0),
        }
    }

    /// Puts memory in a file only if something gains by that, since `fork` has to copy such memory.
    fn create_backing(&self, heap_len: usize) -> Option<&'static Backing> {
        let (worker, config) = (self.runtime.worker(), self.runtime.config());
        let has_neighbors = process::local_peers() > 0 && worker.maps_regions();
        // An adapter holds on to pages. Private ones could be discarded, or copied on a write, under it.
        let may_be_pinned = config.single_copy && worker.has_adapters();
        let is_fork_safe = atfork::install();
        let offers_static = has_neighbors && config.share_static;
        if offers_static && !is_fork_safe && config.verbose > 0 {
            process::warn("static data goes by frames: this C library's fork handlers are unknown");
        }
        (has_neighbors || may_be_pinned).then_some(())?;
        match Backing::create(heap_len, offers_static && is_fork_safe) {
            Ok(backing) => {
                interposed::install();
                Some(backing)
            }
            Err(cause) => {
                let error = Error::system("share the symmetric heap and static data", cause);
                process::warn(format_args!("{error}; accesses to them go by frames"));
                None
            }
        }
    }
}
