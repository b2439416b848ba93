//! Flow control for eager payload.
//!
//! A receiver lends its budget to senders as credit, and an eager message spends some. A sender
//! that has too little asks and waits; only once it is refused does it send headers alone, each
//! of which makes the receiver review its credit.

/// What every sender starts with, and what no other sender can take from it.
const GUARANTEED: usize = cost(64 << 10);
/// The most credit that a sender holds unasked.
const MAX_WINDOW: usize = 2 << 20;
/// An idle sender keeps its credit, so unasked credit comes from half the budget only, and each
/// sender gets this fraction of what is left of that.
const WINDOW_SHARE: usize = 16;
/// Spending or freeing this much makes the receiver review a sender's credit.
const REVIEW_EVERY: usize = 16 << 10;
/// About what the bookkeeping of one waiting message takes.
const MESSAGE_OVERHEAD: usize = 160;

#[inline(always)]
pub(in crate::proto) const fn cost(len: usize) -> usize {
    len + MESSAGE_OVERHEAD
}

/// What a sender should do with an eager message.
#[derive(Debug, PartialEq, Eq)]
pub(in crate::proto) enum Verdict {
    Affordable,
    Ask,
    AwaitAnswer,
    Refused,
}

/// The sender's side.
pub(in crate::proto) struct SendCredit {
    credit: usize,
    asked: Option<usize>,
    /// The least cost refused since the last grant.
    refused: usize,
}

impl Default for SendCredit {
    fn default() -> Self {
        Self {
            credit: GUARANTEED,
            asked: None,
            refused: usize::MAX,
        }
    }
}

impl SendCredit {
    #[inline(always)]
    pub fn covers(&self, cost: usize) -> bool {
        cost <= self.credit
    }

    #[inline(always)]
    pub fn spend(&mut self, cost: usize) {
        self.credit -= cost;
    }

    /// After [`Verdict::Ask`] the caller must send the request.
    pub fn consider(&mut self, cost: usize) -> Verdict {
        if self.covers(cost) {
            Verdict::Affordable
        } else if cost >= self.refused {
            Verdict::Refused
        } else if self.asked.is_some() {
            Verdict::AwaitAnswer
        } else {
            self.asked = Some(cost);
            Verdict::Ask
        }
    }

    pub fn grant(&mut self, bytes: usize) {
        self.credit = self.credit.saturating_add(bytes);
        self.refused = usize::MAX;
    }

    pub fn answer(&mut self, refused: bool) {
        if let Some(cost) = self.asked.take()
            && refused
        {
            self.refused = cost;
        }
    }
}

/// The receiver's side, for one sender.
pub(in crate::proto) struct ReceiveCredit {
    /// Credit that the sender has, or that is on its way there or back.
    granted: usize,
    /// The cost of its messages that wait here.
    held: usize,
    /// Its part of [`Budget::lent`], as of the last review.
    loan: usize,
    /// A review is due when `granted` is down to this. Freeing raises it.
    review_at: usize,
}

impl Default for ReceiveCredit {
    fn default() -> Self {
        Self {
            granted: GUARANTEED,
            held: 0,
            loan: 0,
            review_at: GUARANTEED - REVIEW_EVERY,
        }
    }
}

impl ReceiveCredit {
    /// Records an eager message's arrival. False if the sender lacked the credit.
    #[inline(always)]
    pub fn charge(&mut self, cost: usize) -> bool {
        let Some(left) = self.granted.checked_sub(cost) else {
            return false;
        };
        self.granted = left;
        true
    }

    /// As [`ReceiveCredit::charge`], but also false, and without effect, if a review would be due.
    #[inline(always)]
    pub fn charge_lightly(&mut self, cost: usize) -> bool {
        let is_light = self.granted > self.review_at + cost;
        if is_light {
            self.granted -= cost;
        }
        is_light
    }

    /// The most that can be charged without a review becoming due.
    #[inline(always)]
    pub fn light_allowance(&self) -> usize {
        self.granted.saturating_sub(self.review_at + 1)
    }

    #[inline(always)]
    pub fn hold(&mut self, cost: usize) {
        self.held += cost;
    }

    /// Whether any eager message waits here.
    pub fn holds_any(&self) -> bool {
        self.held > 0
    }

    /// Undoes [`ReceiveCredit::hold`], and returns whether a review is due.
    #[inline(always)]
    pub fn release(&mut self, cost: usize) -> bool {
        self.held -= cost;
        self.review_at += cost;
        self.needs_review()
    }

    #[inline(always)]
    pub fn needs_review(&self) -> bool {
        self.granted <= self.review_at
    }

    pub fn covers(&self, cost: usize) -> bool {
        cost <= self.granted
    }
}

/// What a receiver may lend beyond the guarantees.
pub(in crate::proto) struct Budget {
    limit: usize,
    lent: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, lent: 0 }
    }

    /// Brings a sender's loan up to date, and returns the credit to grant. `wanted` is the
    /// cost that its sender waits for, or 0.
    pub fn review(&mut self, credit: &mut ReceiveCredit, wanted: usize) -> usize {
        self.lent -= credit.loan;
        let free = self.limit.saturating_sub(self.lent);
        let allowed = free.saturating_add(GUARANTEED).saturating_sub(credit.held);
        let window = (free.saturating_sub(self.limit / 2) / WINDOW_SHARE)
            .clamp(GUARANTEED, MAX_WINDOW)
            .min(allowed);
        let target = if credit.granted < wanted && wanted <= allowed {
            window.max(wanted)
        } else if credit.granted <= window / 2 {
            window
        } else {
            credit.granted
        };
        let grant = target - std::mem::replace(&mut credit.granted, target);
        credit.loan = (credit.granted + credit.held).saturating_sub(GUARANTEED);
        credit.review_at = target.saturating_sub(REVIEW_EVERY);
        self.lent += credit.loan;
        grant
    }

    /// Takes back what a lost sender did not spend.
    pub fn close(&mut self, credit: &mut ReceiveCredit) {
        (credit.granted, credit.review_at) = (0, 0);
        self.lent -= credit.loan;
        credit.loan = credit.held.saturating_sub(GUARANTEED);
        self.lent += credit.loan;
    }
}
