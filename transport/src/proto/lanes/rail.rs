//! One lane of a bond: its state, the frames that it holds, and its speed.

use std::collections::VecDeque;
use std::time::Duration;

use super::speed::Speed;
use crate::link::{LaneState, LaneStatus};

pub(super) struct Rail {
    pub status: LaneStatus,
    pub was_up: bool,
    /// It is up, and no rail of a better link is up or first opening.
    pub is_in_use: bool,
    /// Its last frame of which there is no copy, until a later one is acknowledged.
    pub last_plain: Option<u64>,
    /// The numbers of the entries that it holds unacknowledged. The first has `first_ticket`.
    pub held: VecDeque<u64>,
    pub first_ticket: u64,
    pub held_bytes: usize,
    pub held_striped: usize,
    /// Striped bytes acknowledged since the last tick.
    pub delivered: usize,
    pub speed: Speed,
    /// How long it has held frames since the last acknowledgement or ping.
    pub waited: Duration,
    pub sent_bytes: u64,
    /// The ticket to acknowledge, and the bytes that it covers.
    pub owed: Option<(u64, usize)>,
}

impl Rail {
    pub fn opening(status: &LaneStatus) -> Self {
        Self {
            status: LaneStatus {
                state: LaneState::Opening,
                ..status.clone()
            },
            was_up: false,
            is_in_use: false,
            last_plain: None,
            held: VecDeque::new(),
            first_ticket: 0,
            held_bytes: 0,
            held_striped: 0,
            delivered: 0,
            speed: Speed::guess(None),
            waited: Duration::ZERO,
            sent_bytes: 0,
            owed: None,
        }
    }

    pub fn is_up(&self) -> bool {
        matches!(self.status.state, LaneState::Up(_))
    }

    pub fn describe(&self) -> String {
        let LaneStatus { lane, name, .. } = &self.status;
        format!("{} {name}: {} bytes sent", lane.kind, self.sent_bytes)
    }

    pub fn may_carry(&self) -> bool {
        self.was_up || self.status.state == LaneState::Opening
    }
}

/// Puts those rails in use that are up, and whose link is the most preferred.
pub(super) fn choose_link(rails: &mut [Rail]) {
    // A lesser link may open first, but should not get the first messages for that.
    let is_coming = |rail: &Rail| !rail.was_up && rail.status.state == LaneState::Opening;
    let usable = rails.iter().filter(|rail| rail.is_up() || is_coming(rail));
    let highest = usable.map(|rail| rail.status.attributes.preference).max();
    for rail in rails {
        rail.is_in_use = rail.is_up() && Some(rail.status.attributes.preference) == highest;
    }
}

/// Lanes that never worked are named only if none did.
pub(super) fn describe_loss(rails: &[Rail]) -> String {
    let one_worked = rails.iter().any(|rail| rail.was_up);
    let causes = rails
        .iter()
        .filter(|rail| rail.was_up == one_worked)
        .filter_map(|rail| match &rail.status.state {
            LaneState::Absent(cause) if cause.is_empty() => None,
            LaneState::Absent(cause) if rail.status.name.is_empty() => Some(cause.clone()),
            LaneState::Absent(cause) => Some(format!("{cause}, on {}", rail.status.name)),
            _ if rail.last_plain.is_some() => {
                Some(format!("the connection on {} broke", rail.status.name))
            }
            _ => None,
        });
    causes.collect::<Vec<_>>().join("; ")
}

pub(super) fn best_rate(rails: &[Rail], counts: impl Fn(&Rail) -> bool) -> Option<f64> {
    let counted = rails.iter().filter(|rail| counts(rail));
    counted.map(|rail| rail.speed.rate()).reduce(f64::max)
}

/// Updates the speeds for the `time` since the last call. Returns false if no rail had long frames.
pub(super) fn observe_speeds(rails: &mut [Rail], time: Duration) -> bool {
    let is_busy = |rail: &Rail| rail.held_striped > 0 || rail.delivered > 0;
    let Some(best) = best_rate(rails, is_busy) else {
        return false;
    };
    for rail in rails.iter_mut().filter(|rail| rail.is_up()) {
        if is_busy(rail) {
            rail.speed
                .observe(std::mem::take(&mut rail.delivered), time);
        } else if rail.speed.rate() < best {
            rail.speed.doubt(time);
        }
    }
    true
}
