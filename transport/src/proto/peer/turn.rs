//! Sharing a peer's room for data frames among several queues.

/// What an attempt to move a queue gave.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::proto) enum Step {
    Moved,
    /// The queue is empty or waits for the peer's word.
    Idle,
    NoRoom,
}

/// Which queue has the next frame.
#[derive(Clone, Copy, Default)]
pub(in crate::proto) struct Turn(u8);

impl Turn {
    /// Polls the queues in a round until one is not idle. A frame that found no room keeps its
    /// turn, or shorter ones could take every gap.
    #[inline]
    pub fn take(&mut self, queues: u8, mut poll: impl FnMut(u8) -> Step) -> Step {
        for _ in 0..queues {
            let step = poll(self.0);
            if step != Step::NoRoom {
                self.0 = (self.0 + 1) % queues;
            }
            if step != Step::Idle {
                return step;
            }
        }
        Step::Idle
    }
}
