//! Bytes that a link moves by RDMA. Whatever it fails to move goes again by frames.

use super::frame::{Frame, LONGEST_HEADER};
use super::operation::Stage;
use super::pull::Rts;
use super::select::{Data, Op};
use super::{Engine, State};
use crate::datatype::BlockMut;
use crate::link::{Class, Links, Local, Purpose, Transfer};
use crate::memory::{MemoryHandle, RemoteKey};
use crate::types::endpoint::Endpoint;
use crate::types::slab::SlabKey;
use crate::types::statistics::Protocol;

impl State {
    pub(super) fn transferred(&mut self, peer: Endpoint, id: u64, is_whole: bool) {
        let key = SlabKey::from_bits(id);
        let Some(operation) = self.operations.active(key) else {
            return;
        };
        if matches!(operation.stage, Stage::Accessing) {
            return self.access_transferred(peer, key, is_whole);
        }
        let send = self.peers[peer.index()]
            .pulls
            .by_rdma
            .remove(&id)
            .expect("only accesses and receives have transfers");
        let (receive, bytes) = (key, operation.message.len.min(operation.buffer.len()));
        if is_whole {
            operation.note_single_copy();
            self.notify(
                peer,
                Frame::ReadDone { send, bytes },
                Some((receive, bytes)),
            );
        } else {
            self.notify(
                peer,
                Frame::Resend {
                    send,
                    receive,
                    range: 0..bytes,
                },
                None,
            );
        }
        self.operations.let_go(receive);
    }
}

impl<L: Links> Engine<L> {
    /// Lets peers' adapters read and write the memory, if the link can.
    pub fn expose_region(
        &mut self,
        memory: BlockMut,
        is_shared: bool,
        on_host: usize,
    ) -> Option<MemoryHandle> {
        let purpose = Purpose::Region {
            memory,
            is_shared,
            on_host,
        };
        (self.state.config.single_copy).then(|| self.lanes.link.pin(purpose))?
    }

    /// Lets the peer's adapter read a long send's buffer until the send ends, if the link can.
    pub(super) fn expose_offer(&mut self, to: Endpoint, send: SlabKey) -> Option<RemoteKey> {
        let peer = &self.state.peers[to.index()];
        let data = Data::of(&self.state.operations.table[send].buffer);
        let is_worthwhile = !peer.lane.is_immediate()
            && peer.table.select(Op::Rendezvous, data) == Protocol::SingleCopy;
        // Otherwise a registration that fails would be tried on every poll until there is room.
        let is_due = is_worthwhile && self.has_room(to, Class::Data, LONGEST_HEADER);
        let operation = &mut self.state.operations.table[send];
        if is_due && operation.exposure.is_none() {
            operation.exposure = self
                .lanes
                .link
                .pin(Purpose::Rts(to, operation.buffer.block(0..data.len)?))
                .map(Box::new);
        }
        operation.exposure.as_ref().map(|exposure| exposure.remote)
    }

    /// Starts to read all that a receive wants of an offer. Returns whether the link can.
    pub(super) fn read_offer(&mut self, from: Endpoint, receive: SlabKey, offer: &Rts) -> bool {
        let operation = &mut self.state.operations.table[receive];
        let len = operation.message.len.min(operation.buffer.len());
        let remote = offer.remote.as_deref().filter(|remote| {
            len > 0 && self.state.config.single_copy && self.lanes.link.can_transfer(from, **remote)
        });
        let (Some(remote), Some(local)) = (remote, operation.buffer.block_mut(len)) else {
            return false;
        };
        let id = receive.to_bits();
        operation.holds += 1;
        self.state.peers[from.index()]
            .pulls
            .by_rdma
            .insert(id, offer.send);
        self.lanes.link.transfer(
            from,
            Transfer {
                id,
                local: Local::Destination(local),
                remote: *remote,
            },
        );
        true
    }
}
