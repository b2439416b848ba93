//! The operations that are under way.

use std::sync::Arc;

use rucx::{Canceller, Request, Status};

use crate::events::{End, Events, Inbox, Notice, Slot};
use crate::failure::CANCELED;
use crate::memory::Span;

/// Looking at so many after each progress costs less than a callback for each.
const MAX_WATCHED: usize = 4;

pub struct Requests {
    inbox: Arc<Inbox>,
    /// The newest, oldest first. One that has been reported loses its slot, since freeing it at once
    /// would delay the program's answer.
    watched: Vec<(Option<Slot>, Request<Span>)>,
    /// Of the others, by slot.
    cancellers: Vec<Option<Canceller>>,
}

impl Requests {
    pub fn new(inbox: &Arc<Inbox>) -> Self {
        Self {
            inbox: inbox.clone(),
            watched: Vec::with_capacity(MAX_WATCHED),
            cancellers: Vec::new(),
        }
    }

    #[inline]
    pub fn watch(&mut self, slot: Slot, request: Request<Span>) {
        if self.watched.len() == MAX_WATCHED {
            self.leave_all();
        }
        self.watched.push((Some(slot), request));
    }

    /// Has the request report its end to the inbox.
    pub fn leave<B: Send + 'static>(&mut self, slot: Slot, request: Request<B>) {
        let place = slot as usize;
        if self.cancellers.len() <= place {
            self.cancellers.resize(place + 1, None);
        }
        self.cancellers[place] = Some(request.canceller());
        let inbox = self.inbox.clone();
        request.on_end(move |result, _| inbox.push(Notice::Ended(slot, result.into())));
    }

    /// Whatever reports to the inbox from now on does so after those of the watched that have ended.
    #[inline(never)]
    pub fn leave_all(&mut self) {
        let mut watched = std::mem::take(&mut self.watched);
        for (slot, request) in watched.drain(..) {
            if let Some(slot) = slot {
                self.leave(slot, request);
            }
        }
        self.watched = watched;
    }

    /// Follows the report of a request that was left.
    pub fn forget(&mut self, slot: Slot) {
        if let Some(canceller) = self.cancellers.get_mut(slot as usize) {
            *canceller = None;
        }
    }

    pub fn cancel(&self, slot: Slot) {
        if let Some((_, request)) = self.watched.iter().find(|(known, _)| *known == Some(slot)) {
            request.cancel();
        } else if let Some(Some(canceller)) = self.cancellers.get(slot as usize) {
            canceller.cancel();
        }
    }

    /// Reports those of the watched that have ended.
    #[inline(always)]
    pub fn look(&mut self, events: &mut Events) {
        for (place, request) in &mut self.watched {
            let Some(slot) = *place else { continue };
            match request.status() {
                Status::InProgress => continue,
                Status::Done(ref outcome) => events.done(slot, outcome),
                Status::Failed(error) => events.ended(slot, Err(error).into()),
                Status::Cancelled => events.ended(slot, End::failed(CANCELED, String::new())),
            }
            *place = None;
        }
    }

    #[inline(always)]
    pub fn free_reported(&mut self) {
        self.watched.retain(|(slot, _)| slot.is_some());
    }
}
