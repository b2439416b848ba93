//! The queue of origins that wait for a window's lock.

use std::time::{Duration, Instant};

use super::state::{Channel, Window};
use super::target::Lock;
use crate::memory::LockMode;
use crate::proto::peer::Peers;
use crate::types::slab::{Slab, SlabKey};

/// A reader waits so long behind a writer. That doubles each time, so the writer's turn comes however long readers stay.
const FIRST_PATIENCE: Duration = Duration::from_millis(2);
const MOST_DOUBLINGS: u32 = 12;

impl Window {
    /// Whether those who wait behind the oldest have done so for long enough.
    pub fn allows_overtaking(&mut self, channels: &Slab<Channel>, now: Instant) -> bool {
        let (due, doublings) = &mut self.overtaking;
        let reads = |&key: &SlabKey| {
            !matches!(
                channels[key].target.lock,
                Lock::Awaited(LockMode::Exclusive)
            )
        };
        if !self.waiting.iter().skip(1).any(reads) {
            *due = None;
        } else if now >= *due.get_or_insert(now + FIRST_PATIENCE * (1 << *doublings)) {
            (*due, *doublings) = (None, MOST_DOUBLINGS.min(*doublings + 1));
            return true;
        }
        false
    }

    /// Takes the lock for the channel's origin, or has that wait. `key` is the channel's.
    #[inline(always)]
    pub fn request_lock(&mut self, key: SlabKey, channel: &mut Channel, mode: LockMode) {
        let control = self.exposure.control();
        if self.waiting.is_empty() && control.grant(mode) {
            channel.target.lock = Lock::Held(mode);
        } else {
            channel.target.lock = Lock::Awaited(mode);
            self.waiting.push_back(key);
            control.set_queued(true);
        }
    }

    /// Gives the lock to the oldest that waits, and returns its channel.
    ///
    /// With `may_overtake` it is the oldest that can have it. A reader must not wait for good behind a writer,
    /// since those who hold the writer up may be waiting for that reader.
    pub fn grant_next(
        &mut self,
        channels: &mut Slab<Channel>,
        may_overtake: bool,
    ) -> Option<SlabKey> {
        let control = self.exposure.control();
        let mut candidates = self
            .waiting
            .iter()
            .take(if may_overtake { usize::MAX } else { 1 });
        let index = candidates.position(|&key| {
            let lock = &mut channels[key].target.lock;
            match *lock {
                Lock::Awaited(mode) if control.grant(mode) => *lock = Lock::Held(mode),
                Lock::Awaited(_) => return false,
                // It has been denied, or its origin is lost.
                _ => {}
            }
            true
        })?;
        let key = self.waiting.remove(index);
        if index == 0 {
            self.overtaking = (None, 0);
        }
        if self.waiting.is_empty() {
            control.set_queued(false);
        }
        key
    }

    /// Denies the lock to those whom a lost peer keeps from it, and tells the others who does. Returns the
    /// channels that have something new to send.
    pub fn review_waiting(&self, channels: &mut Slab<Channel>, peers: &Peers) -> Vec<SlabKey> {
        let seated = self.exposure.control().holders();
        let held_by = |&key: &SlabKey| {
            let Channel { peer, target, .. } = &channels[key];
            match target.lock {
                Lock::Held(mode) => Some((&peers[*peer], mode)),
                _ => Some((&peers[*peer], seated.mode_of(target.seat?)?)),
            }
        };
        let holders = self.channels.values().filter_map(held_by);
        let Some((holder, held)) =
            holders.max_by_key(|(peer, _)| (peer.failure().is_some(), peer.address().name))
        else {
            return Vec::new();
        };
        let is_news = |&key: &SlabKey| {
            let (target, name) = (&mut channels[key].target, holder.address().name);
            match target.lock {
                Lock::Awaited(LockMode::Shared) if held == LockMode::Shared => {}
                Lock::Awaited(_) if holder.failure().is_some() => {
                    target.lock = Lock::Denied(holder.label().into())
                }
                Lock::Awaited(_) if target.told_holder.replace(name) != Some(name) => {
                    target.replies.add_blocked(name);
                    return true;
                }
                _ => {}
            }
            false
        };
        self.waiting.iter().copied().filter(is_news).collect()
    }
}
