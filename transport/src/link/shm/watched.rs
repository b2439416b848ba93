//! The link's descriptors in the worker's poller.

use rustix::event::epoll;

use crate::types::endpoint::Endpoint;

/// What a descriptor in the poller stands for.
#[derive(Clone, Copy)]
pub(super) enum Watched {
    Acceptor,
    Incoming(Endpoint),
    Outgoing(Endpoint),
}

impl Watched {
    pub fn encode(self) -> epoll::EventData {
        let (kind, number) = match self {
            Self::Acceptor => (1, 0),
            Self::Incoming(peer) => (2, peer.0),
            Self::Outgoing(peer) => (3, peer.0),
        };
        epoll::EventData::new_u64(kind << 32 | u64::from(number))
    }

    pub fn decode(data: epoll::EventData) -> Option<Self> {
        let number = data.u64() as u32;
        match data.u64() >> 32 {
            1 => Some(Self::Acceptor),
            2 => Some(Self::Incoming(Endpoint(number))),
            3 => Some(Self::Outgoing(Endpoint(number))),
            _ => None,
        }
    }
}
