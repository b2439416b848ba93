//! The link's own epoll instance. It reports edges, so whoever takes an event reads to the end.

use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::{Errno, Result};

use crate::sys::{Socket, ready_events};
use crate::types::endpoint::Endpoint;

/// One lane to one peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct RailId {
    pub peer: Endpoint,
    pub rail: u8,
}

/// A lane's connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// Carries nothing after the handshake, so that the kernels can keep it alive.
    Watch,
    Data,
}

/// What a descriptor stands for. An event may outlive its socket, so it is only a reason to look.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    Listener(u8),
    Unauthenticated(i32),
    Rail(RailId, Role),
}

impl Source {
    fn encode(self) -> EventData {
        let (kind, rail, number) = match self {
            Self::Listener(index) => (0, 0, index.into()),
            Self::Unauthenticated(descriptor) => (1, 0, descriptor as u32),
            Self::Rail(id, role) => (2 + role as u64, id.rail, id.peer.0),
        };
        EventData::new_u64(kind << 40 | u64::from(rail) << 32 | u64::from(number))
    }

    fn decode(data: EventData) -> Self {
        let (number, rail) = (data.u64() as u32, (data.u64() >> 32) as u8);
        let id = RailId {
            peer: Endpoint(number),
            rail,
        };
        match data.u64() >> 40 {
            0 => Self::Listener(number as u8),
            1 => Self::Unauthenticated(number as i32),
            2 => Self::Rail(id, Role::Watch),
            _ => Self::Rail(id, Role::Data),
        }
    }

    fn flags(self) -> EventFlags {
        match self {
            // Only so many are accepted at a time, so the rest must be reported again.
            Self::Listener(_) => EventFlags::IN,
            _ => EventFlags::IN | EventFlags::OUT | EventFlags::RDHUP | EventFlags::ET,
        }
    }
}

pub(super) struct Poller(OwnedFd);

impl Poller {
    /// `outer`, on which the worker sleeps, becomes readable whenever this has events.
    pub fn new(outer: &OwnedFd) -> Result<Self> {
        let poller = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        epoll::add(outer, &poller, EventData::new_u64(0), EventFlags::IN)?;
        Ok(Self(poller))
    }

    /// Also gives a socket that is watched already a new meaning, and reports its state afresh.
    pub fn watch(&self, socket: &Socket, source: Source) -> Result<()> {
        match epoll::add(&self.0, socket, source.encode(), source.flags()) {
            Err(Errno::EXIST) => epoll::modify(&self.0, socket, source.encode(), source.flags()),
            other => other,
        }
    }

    pub fn forget(&self, socket: &Socket) -> Result<()> {
        epoll::delete(&self.0, socket)
    }

    /// Leaves a socket that is watched already as it is, since a fresh report would come for ever.
    pub fn watch_unauthenticated(&self, socket: &Socket) -> Result<()> {
        let source = Source::Unauthenticated(socket.number());
        match epoll::add(&self.0, socket, source.encode(), source.flags()) {
            Err(Errno::EXIST) => Ok(()),
            other => other,
        }
    }

    /// Tells `take` of each source with news, and whether its other end has closed or failed.
    pub fn take_events(&self, mut take: impl FnMut(Source, bool)) {
        let mut space = [MaybeUninit::uninit(); 128];
        // Only a signal can make this fail.
        if let Ok(events) = ready_events(&self.0, &mut space) {
            for event in events {
                let has_ended = { event.flags }
                    .intersects(EventFlags::RDHUP | EventFlags::HUP | EventFlags::ERR);
                take(Source::decode(event.data), has_ended);
            }
        }
    }
}
