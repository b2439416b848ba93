//! While a window exists, the progress thread serves its peers.

use std::ops::Deref;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rucx::raw::Threading;
use rucx_ompi::process;
use rucx_runtime::{Attachment, Client, Runtime};

/// The windows' share in the runtime.
pub struct Service(Attachment);

impl Service {
    /// Only while the PML is running.
    pub fn shared() -> Arc<Self> {
        static RUNNING: Mutex<Weak<Service>> = Mutex::new(Weak::new());
        let mut running = RUNNING.lock();
        running.upgrade().unwrap_or_else(|| {
            let client = Client {
                is_pml: false,
                on_peer_lost: None,
            };
            let attachment = Attachment::new(
                || unreachable!("the PML has started the engine"),
                Threading::CONCURRENT,
                client,
            )
            .expect("the engine is running");
            if let Err(error) = attachment.start_progress_thread(true) {
                process::warn(format_args!(
                    "{error}; windows are served only inside MPI calls"
                ));
            }
            let service = Arc::new(Self(attachment));
            *running = Arc::downgrade(&service);
            service
        })
    }
}

impl Deref for Service {
    type Target = Runtime;

    #[inline(always)]
    fn deref(&self) -> &Runtime {
        &self.0
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.0.leave();
    }
}
