//! What a bond does when its lanes open, fail and return.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Bond, Rail};
use crate::link::{LaneState, LaneStatus};
use crate::proto::lanes::speed::Speed;

/// What a change of the lanes means.
pub(in crate::proto::lanes) enum Verdict {
    /// The lanes that have just failed, with the causes.
    Usable(Vec<(LaneStatus, String)>),
    Lost(String),
}

impl Bond {
    pub fn update(&mut self, lanes: Vec<LaneStatus>) -> Verdict {
        let (mut failed, mut is_broken) = (Vec::new(), false);
        let best = self
            .rails
            .iter()
            .filter(|rail| rail.is_up())
            .map(|rail| rail.speed.rate())
            .reduce(f64::max);
        for (index, status) in lanes.into_iter().enumerate() {
            if index == self.rails.len() {
                self.rails.push(Rail {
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
                });
            }
            let before = std::mem::replace(&mut self.rails[index].status, status).state;
            if before != self.rails[index].status.state {
                if matches!(before, LaneState::Up(_)) {
                    self.evacuate(index);
                }
                let rail = &mut self.rails[index];
                rail.was_up |= rail.is_up();
                rail.speed = Speed::guess(best);
                if let (LaneState::Up(_) | LaneState::Ending, LaneState::Absent(cause)) =
                    (&before, &rail.status.state)
                {
                    failed.push((rail.status.clone(), cause.clone()));
                }
                // A hang-up is given its time, so that the launcher can name the cause first.
                is_broken |= rail.last_plain.is_some() && rail.status.state != LaneState::Ending;
            }
        }
        let may_carry = |rail: &&Rail| rail.was_up || rail.status.state == LaneState::Opening;
        self.keeps_copies = self.rails.iter().filter(may_carry).count() > 1;
        // A lesser link may open first, but should not get the first messages for that.
        let is_coming = |rail: &Rail| !rail.was_up && rail.status.state == LaneState::Opening;
        let usable = self
            .rails
            .iter()
            .filter(|rail| rail.is_up() || is_coming(rail));
        let highest = usable.map(|rail| rail.status.attributes.preference).max();
        for rail in &mut self.rails {
            rail.is_in_use = rail.is_up() && Some(rail.status.attributes.preference) == highest;
        }
        if !self
            .rails
            .get(self.preferred)
            .is_some_and(|rail| rail.is_in_use)
        {
            self.preferred = self
                .rails
                .iter()
                .position(|rail| rail.is_in_use)
                .unwrap_or(0);
        }
        if is_broken
            || self
                .rails
                .iter()
                .all(|rail| matches!(rail.status.state, LaneState::Absent(_)))
        {
            return Verdict::Lost(self.describe_loss());
        }
        if !self.rails.iter().any(Rail::is_up) {
            failed.clear();
        }
        Verdict::Usable(failed)
    }

    /// Lanes that never worked are named only if none did.
    fn describe_loss(&self) -> String {
        let one_worked = self.rails.iter().any(|rail| rail.was_up);
        let causes = self
            .rails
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

    /// The link has dropped all that the rail held.
    fn evacuate(&mut self, index: usize) {
        let rail = &mut self.rails[index];
        rail.first_ticket += rail.held.len() as u64;
        self.orphans.extend(rail.held.drain(..));
        self.orphans.make_contiguous().sort_unstable();
        (rail.held_bytes, rail.held_striped, rail.owed) = (0, 0, None);
        for entry in self
            .ledger
            .iter_mut()
            .filter(|entry| entry.queued.is_some_and(|(rail, _)| rail == index))
        {
            // The mark belongs to a connection that is gone. The frame leaves only if it is sent again.
            let was_acknowledged = entry.cost > 0 && entry.kept.is_none();
            entry.queued = (!was_acknowledged).then_some((index, u64::MAX));
        }
    }
}
