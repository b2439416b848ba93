//! What two ends tell each other, over TCP, to connect a pair of queue pairs.
//!
//! The end with the lower name offers its queue pair, and the other answers with its own. The first
//! then sends a greeting through them and gets one back, which shows that the fabric carries packets.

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

impl WireupMessage {
    pub fn encode(&self) -> Vec<u8> {
        let (flags, end) = match self.says {
            Says::QueuePair(end) => (1 | u8::from(end.is_global) << 1, end),
            Says::Withdrawn => (0, QpInfo::default()),
        };
        let words = [
            self.generation,
            end.number,
            end.first_packet,
            end.max_message,
        ]
        .map(u32::to_le_bytes);
        [
            &[WIREUP_KIND, self.rail, flags, end.mtu, end.reads, 0][..],
            &end.lid.to_le_bytes(),
            words.as_flattened(),
            &end.gid,
        ]
        .concat()
    }

    pub fn decode(frame: &[u8]) -> Option<Self> {
        let (&[_, rail, flags, mtu, reads, _, lid_low, lid_high], rest) =
            frame.split_first_chunk()?;
        let (words, &gid) = rest.split_last_chunk()?;
        let &[generation, number, first_packet, max_message] = words.as_chunks().0 else {
            return None;
        };
        let [generation, number, first_packet, max_message] =
            [generation, number, first_packet, max_message].map(u32::from_le_bytes);
        let (lid, is_global) = (u16::from_le_bytes([lid_low, lid_high]), flags & 2 != 0);
        let end = QpInfo {
            number,
            first_packet,
            gid,
            lid,
            is_global,
            mtu,
            reads,
            max_message,
        };
        let says = if flags & 1 != 0 && max_message > 0 {
            Says::QueuePair(end)
        } else {
            Says::Withdrawn
        };
        Some(Self {
            rail,
            generation,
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
            let note = WireupMessage {
                rail: 2,
                generation: 9,
                says,
            };
            assert_eq!(WireupMessage::decode(&note.encode()), Some(note));
            assert_eq!(WireupMessage::decode(&note.encode()[..39]), None);
        }
    }
}
