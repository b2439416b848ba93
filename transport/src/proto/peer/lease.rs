//! Leave to send long messages eagerly.
//!
//! A rendezvous only keeps a long message from waiting in a copy. Where receives have been posted in time
//! again and again, a CTS therefore lets the next few messages do without. They still need credit.

/// Messages in a row that must have found their receives before the first lease.
const LEAST_STREAK: u8 = 8;
/// With one rendezvous among so many messages, its round trip no longer shows.
const LONGEST: u8 = 63;

/// The sender's side.
#[derive(Default)]
pub(in crate::proto) struct Lease {
    messages: u8,
    longest: u32,
}

impl Lease {
    pub fn new(messages: u8, longest: usize) -> Self {
        let messages = if longest > 0 { messages } else { 0 };
        let longest = longest.try_into().unwrap_or(u32::MAX);
        Self { messages, longest }
    }

    #[inline]
    pub fn covers(&self, len: usize) -> bool {
        self.messages > 0 && len <= self.longest as usize
    }

    #[inline]
    pub fn spend(&mut self) {
        self.messages -= 1;
    }
}

/// The receiver's side: how many long messages in a row have found their receives.
#[derive(Clone, Copy, Default)]
pub(in crate::proto) struct Streak(u8);

impl Streak {
    pub fn note(&mut self, was_posted: bool) {
        self.0 = self.0.saturating_add(1) * u8::from(was_posted);
    }

    /// The messages of a lease. At worst they all wait in a copy, after twice as many that did not.
    pub fn lease(self) -> u8 {
        match self.0 {
            ..LEAST_STREAK => 0,
            streak => (streak / 2).min(LONGEST),
        }
    }
}
