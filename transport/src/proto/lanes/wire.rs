//! The frames by which several lanes become one that loses nothing.
//!
//! A wrapper goes before a frame of which the sender keeps a copy. Its serial number lets the
//! receiver drop a frame that was sent again; its ticket counts the frames of one lane. An
//! acknowledgement returns on the same lane, and covers all tickets up to its own.

const WORD: usize = size_of::<u64>();
pub(super) const WRAPPER: usize = 2 * WORD;

// The engine's own kinds stay below these.
const WRAPPED: u8 = 0x80;
const WRAPPED_URGENT: u8 = 0x81;
const ACKNOWLEDGES: u8 = 0x82;
const PINGS: u8 = 0x83;

/// Means nothing. It gives a lane something to deliver, or to fail at.
pub(super) const PING: [u8; WORD] = (PINGS as u64).to_le_bytes();

#[derive(Clone, Copy)]
pub(super) struct Wrapper {
    pub ticket: u64,
    pub serial: u64,
    /// An operation waits for the acknowledgement.
    pub is_urgent: bool,
}

impl Wrapper {
    pub fn encode(self) -> [u8; WRAPPER] {
        let kind = if self.is_urgent {
            WRAPPED_URGENT
        } else {
            WRAPPED
        };
        (u128::from(self.serial) << 64 | u128::from(self.ticket << 8 | u64::from(kind)))
            .to_le_bytes()
    }
}

pub(super) fn acknowledgement(ticket: u64) -> [u8; WORD] {
    (ticket << 8 | u64::from(ACKNOWLEDGES)).to_le_bytes()
}

pub(super) enum Arrival<'a> {
    /// Also whatever is malformed, which the engine then refuses.
    Plain,
    Wrapped(Wrapper, &'a [u8]),
    Acknowledgement(u64),
    Ping,
}

#[inline]
pub(super) fn decode(frame: &[u8]) -> Arrival<'_> {
    let Some((first, rest)) = frame.split_first_chunk::<WORD>() else {
        return Arrival::Plain;
    };
    let (kind, ticket) = (first[0], u64::from_le_bytes(*first) >> 8);
    match (kind, rest.split_first_chunk()) {
        (WRAPPED | WRAPPED_URGENT, Some((serial, inner))) => Arrival::Wrapped(
            Wrapper {
                ticket,
                serial: u64::from_le_bytes(*serial),
                is_urgent: kind == WRAPPED_URGENT,
            },
            inner,
        ),
        (ACKNOWLEDGES, _) => Arrival::Acknowledgement(ticket),
        (PINGS, _) => Arrival::Ping,
        _ => Arrival::Plain,
    }
}
