//! What two ends tell each other, over the bootstrap, to connect a pair of queue pairs.
//!
//! The end with the lower name offers its queue pair, and the other answers with its own. The first
//! then sends a greeting through them and gets one back, which shows that the fabric carries packets.

use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::queue_pair::QpInfo;
use crate::link::bootstrap::WIREUP_KIND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Says {
    /// An offer or an answer, depending on who sends it.
    QueuePair(QpInfo),
    /// This end has given the connection up, or cannot make it.
    Withdrawn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct WireupMessage {
    pub rail: u8,
    /// Counts the leader's offers on this rail.
    pub generation: u32,
    pub says: Says,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Record {
    kind: u8,
    rail: u8,
    is_global: u8,
    mtu: u8,
    reads: u8,
    _unused: u8,
    lid: U16,
    generation: U32,
    number: U32,
    first_packet: U32,
    /// Zero if the queue pair is withdrawn.
    max_message: U32,
    gid: [u8; 16],
}

impl WireupMessage {
    pub fn encode(&self) -> Vec<u8> {
        let end = match self.says {
            Says::QueuePair(end) => end,
            Says::Withdrawn => QpInfo::default(),
        };
        let record = Record {
            kind: WIREUP_KIND,
            rail: self.rail,
            is_global: end.is_global.into(),
            mtu: end.mtu,
            reads: end.reads,
            _unused: 0,
            lid: end.lid.into(),
            generation: self.generation.into(),
            number: end.number.into(),
            first_packet: end.first_packet.into(),
            max_message: end.max_message.into(),
            gid: end.gid,
        };
        record.as_bytes().to_vec()
    }

    pub fn decode(frame: &[u8]) -> Option<Self> {
        let record = Record::read_from_bytes(frame).ok()?;
        let says = match record.max_message.get() {
            0 => Says::Withdrawn,
            max_message => Says::QueuePair(QpInfo {
                number: record.number.get(),
                first_packet: record.first_packet.get(),
                gid: record.gid,
                lid: record.lid.get(),
                is_global: record.is_global != 0,
                mtu: record.mtu,
                reads: record.reads,
                max_message,
            }),
        };
        Some(Self {
            rail: record.rail,
            generation: record.generation.get(),
            says,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_survives_encoding_and_a_cut_one_is_refused() {
        let end = QpInfo {
            number: 1,
            first_packet: 2,
            gid: [3; 16],
            lid: 0x405,
            is_global: true,
            mtu: 5,
            reads: 7,
            max_message: 8,
        };
        for says in [Says::QueuePair(end), Says::Withdrawn] {
            let message = WireupMessage {
                rail: 2,
                generation: 9,
                says,
            };
            assert_eq!(WireupMessage::decode(&message.encode()), Some(message));
            assert_eq!(WireupMessage::decode(&message.encode()[..39]), None);
        }
    }
}
