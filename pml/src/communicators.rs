//! The birth and death of communicators.

use rucx_ompi::Comm;
use rucx_runtime::{Group, Runtime};

use crate::contexts::Contexts;
use crate::unreceived::Unreceived;

pub struct Communicators {
    contexts: Contexts,
    /// `None` unless the messages that no receive has taken are summed up.
    unreceived: Option<Unreceived>,
}

impl Communicators {
    pub fn new(runtime: &Runtime) -> Self {
        let config = runtime.config();
        // After a failure that the job survives, some are to be expected.
        let is_summed_up =
            (config.verbose > 0 || config.stats) && runtime.failures().tolerance().is_none();
        Self {
            contexts: Contexts::default(),
            unreceived: is_summed_up.then(Unreceived::default),
        }
    }

    /// Messages that came before this call simply wait in the engine.
    ///
    /// # Safety
    /// Only from the entry point `add_comm`.
    pub unsafe fn add(&self, runtime: &Runtime, comm: Comm) {
        if Group::attached_to(comm).is_none() {
            comm.prepare();
            runtime.addresses().expect_calls(runtime.worker(), comm);
            let context = self.contexts.open(runtime, comm);
            // SAFETY: `remove` undoes both, as the communicator's last act.
            unsafe {
                runtime.directory().lock().add(context, comm.detach());
                Group::attach(comm, context);
            }
        }
    }

    /// # Safety
    /// Only from the entry point `del_comm`.
    pub unsafe fn remove(&self, runtime: &Runtime, comm: Comm) {
        // The permanent ones go first.
        if comm.is_permanent() {
            Comm::void_holds();
            runtime.worker().abandon_tasks();
        }
        // SAFETY: as the caller promises.
        let Some(group) = (unsafe { Group::detach(comm) }) else {
            return;
        };
        let context = group.context();
        if let Some(unreceived) = &self.unreceived {
            unreceived.note(runtime, &runtime.worker().unmatched_in(context));
        }
        let is_finalizing = (runtime.directory().lock()).remove(context, group.is_permanent());
        // What arrives during finalization is left for the summary.
        match is_finalizing && runtime.failures().tolerance().is_none() {
            true => runtime.worker().drop_context(context),
            false => self.contexts.close(runtime, context),
        }
    }

    /// For the moment when all are gone.
    pub fn finish(&self, runtime: &Runtime) {
        Comm::void_holds();
        if let Some(unreceived) = &self.unreceived {
            unreceived.summarize(runtime);
        }
    }
}
