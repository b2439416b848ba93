//! The copies that buffered sends leave from, in the buffer that the program has attached.

use std::collections::HashSet;
use std::ptr::NonNull;
use std::sync::Arc;

use parking_lot::Mutex;
use rucx::raw::{Block, Buffer, Completion, Pending, SendState, Started, Status, Token, Worker};
use rucx_ompi::CommHold;
use rucx_ompi::pml::AttachedBlock;
use rucx_runtime::mpi::{Awaited, Needs};
use rucx_runtime::{Failures, Runtime};

pub struct BufferedSends {
    ledger: Mutex<Ledger>,
    failures: Arc<Failures>,
}

#[derive(Default)]
struct Ledger {
    under_way: HashSet<Token>,
    /// How often one has reached the engine, or given its room back.
    changes: usize,
}

/// A send's copy. It outlives the request, which may be started again meanwhile.
#[repr(C)]
struct Staged {
    completion: Completion,
    sends: Arc<BufferedSends>,
    /// Absent for an empty message.
    block: Option<AttachedBlock>,
    comm: Option<CommHold>,
}

impl Staged {
    /// # Safety
    /// The completion is that of a leaked box, whose send has ended.
    unsafe fn end(completion: NonNull<Completion>, status: Status) {
        // SAFETY: as the caller promises, and no operation takes this token.
        let (mut copy, token) = unsafe {
            let copy = Box::from_raw(completion.cast::<Self>().as_ptr());
            (copy, Token::new(completion))
        };
        if let Status::Failed(error) = status {
            // That prints the cause.
            copy.sends.failures.error_code(&error);
        }
        (copy.block, copy.comm) = (None, None);
        let mut ledger = copy.sends.ledger.lock();
        ledger.under_way.remove(&token);
        ledger.changes += 1;
    }
}

impl BufferedSends {
    pub fn new(failures: Arc<Failures>) -> Self {
        let ledger = Mutex::default();
        Self { ledger, failures }
    }

    /// Copies `original` and has `start` send the copy. The result is that of `start`, or `None` if
    /// there is no room.
    ///
    /// # Safety
    /// `start` gives the copy and the token to one send, and to nothing else.
    pub unsafe fn send(
        self: &Arc<Self>,
        runtime: &Runtime,
        mut original: Buffer,
        comm: Option<CommHold>,
        start: impl FnOnce(Buffer, Token) -> Started,
    ) -> Option<Started> {
        let (len, mut block, mut bytes) = (original.len(), None, Buffer::empty());
        if len > 0 {
            let room = block.insert(self.allocate(runtime, len)?).as_ptr();
            // SAFETY: the block has `len` bytes, and the copy keeps it until the send ends.
            unsafe {
                original.pack_all(std::slice::from_raw_parts_mut(room, len));
                bytes = Block::new(room, len).into();
            }
        }
        let copy = Box::leak(Box::new(Staged {
            completion: Completion::new(Staged::end),
            sends: self.clone(),
            block,
            comm,
        }));
        let completion = NonNull::from(copy).cast();
        // SAFETY: the completion comes first in the copy, which only its function frees.
        let token = unsafe { Token::new(completion) };
        self.ledger.lock().under_way.insert(token);
        let started = start(bytes, token);
        match &started {
            // SAFETY: the engine has not kept the token.
            Started::Finished(status) => unsafe { Staged::end(completion, status.clone()) },
            Started::Pending(_) => self.ledger.lock().changes += 1,
        }
        Some(started)
    }

    /// A program may know by any means that its earlier messages have been received, and count on
    /// their room. So this fails only once every send that has matched has given its room back.
    fn allocate(&self, runtime: &Runtime, len: usize) -> Option<AttachedBlock> {
        // A failure makes progress, which usually frees enough.
        let attempt = || AttachedBlock::new(len);
        attempt().or_else(attempt).or_else(|| {
            runtime.worker().read_all_links();
            loop {
                let changes = self.ledger.lock().changes;
                let is_hopeless = self.are_all_unmatched(runtime.worker());
                let room = attempt().or_else(attempt);
                if room.is_some() || is_hopeless {
                    return room;
                }
                let has_changed = || (self.ledger.lock().changes != changes).then_some(());
                runtime.wait_in_mpi((), Needs::Engine, || Awaited::Drain, has_changed);
            }
        })
    }

    /// A send that the engine does not show is in another thread's hands, about to start or to end.
    fn are_all_unmatched(&self, worker: &Worker) -> bool {
        // While it is locked, no copy that the snapshot shows can leave the ledger.
        let ledger = self.ledger.lock();
        let is_unmatched = |(pending, token): &(Pending, Option<Token>)| {
            matches!(pending, Pending::Send { state, .. } if *state != SendState::Matched)
                && token.is_some_and(|token| ledger.under_way.contains(&token))
        };
        let pending = worker.snapshot().pending;
        pending.into_iter().filter(is_unmatched).count() == ledger.under_way.len()
    }
}
