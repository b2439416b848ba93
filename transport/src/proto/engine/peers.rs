//! The calls on peers.

use rucx_params::LinkKind;

use super::progress::Engine;
use crate::datatype::Buffer;
use crate::link::Links;
use crate::proto::lanes::Failover;
use crate::proto::peer::{Operation, Shared, Stage};
use crate::types::address::Address;
use crate::types::completion::{Started, Status, Token};
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;
use crate::types::observer::Warning;

impl<L: Links> Engine<L> {
    /// Makes a peer known. Nothing is opened until the first frame.
    pub fn add_endpoint(&mut self, address: Address) -> Endpoint {
        self.inner.shared.add_peer(address)
    }

    pub fn find_endpoint(&self, name: u64) -> Option<Endpoint> {
        self.inner.shared.peers.find(name)
    }

    /// `None` if the endpoint is not this engine's.
    pub fn address_of(&self, peer: Endpoint) -> Option<&Address> {
        Some(self.inner.shared.peers.get(peer)?.address())
    }

    /// The name of the peer that errors call by this label.
    pub fn name_with_label(&self, label: &str) -> Option<u64> {
        let peers = &self.inner.shared.peers;
        let peer = peers
            .endpoints()
            .find(|&peer| peers[peer].label() == label)?;
        Some(peers[peer].address().name)
    }

    pub fn peer_count(&self) -> usize {
        self.inner.shared.peers.endpoints().len()
    }

    /// The link of the open path to a peer.
    pub fn link_to(&self, to: Endpoint) -> Option<LinkKind> {
        let peer = &self.inner.shared.peers[to];
        peer.is_open().then_some(peer.lane().kind)
    }

    /// One line for each peer that a path was opened to.
    pub fn describe_routes(&self) -> Vec<String> {
        let peers = &self.inner.shared.peers;
        let describe = |to| {
            let lanes = (self.lanes.describe(to))
                .map_or(peers[to].lane().kind.to_string(), |lanes| lanes.join(", "));
            format!("reached {} over {lanes}", peers[to].label())
        };
        let open = peers.endpoints().filter(|&to| peers[to].is_open());
        open.map(describe).collect()
    }

    /// Something that the user should know, although nothing has failed.
    pub fn next_warning(&mut self) -> Option<String> {
        let warning = match self.lanes.next_failover() {
            Some(Failover {
                peer,
                lane,
                device,
                cause,
            }) => {
                let label = self.inner.shared.peers[peer].label();
                Warning {
                    text: format!(
                        "lane {lane} to {label} failed: {cause}; going on over the other lanes"
                    ),
                    failed_lane: Some((peer, device)),
                }
            }
            None => Warning {
                text: self.lanes.link.next_warning()?,
                failed_lane: None,
            },
        };
        (self.inner.shared.operations).observe(|observer| observer.warned(&warning));
        Some(warning.text)
    }

    /// Makes sure that the peer's loss is noticed, even if no frame passes.
    pub fn watch(&mut self, peer: Endpoint) {
        self.inner.shared.peers.watch(peer);
    }

    /// An operation that fails when the peer can no longer be reached, and otherwise never ends.
    pub fn await_failure(&mut self, peer: Endpoint, token: Token) -> Started {
        let Shared { peers, operations } = &mut self.inner.shared;
        if let Some(error) = peers[peer].failure() {
            return Started::Finished(Status::failed(error));
        } else if peers[peer].is_shut() {
            return Started::Finished(Status::Cancelled);
        }
        let watch = operations.insert(Operation::new(Stage::Watching, Buffer::empty(), Some(peer)));
        operations.hand_over(watch, Some(token))
    }

    /// Why no further frame will come from the peer.
    pub fn loss_of(&self, peer: Endpoint) -> Option<&Error> {
        self.inner.shared.peers[peer].loss()
    }

    /// The name of a peer that can no longer be reached, and why. Each is given once.
    pub fn next_failed_peer(&mut self) -> Option<(u64, Error)> {
        self.inner.shared.peers.next_failed()
    }

    /// Takes the peer for lost, on someone else's word.
    pub fn give_up(&mut self, endpoint: Endpoint, cause: &str) {
        let known = &self.inner.shared.peers[endpoint];
        let (peer, cause) = (known.label(), cause.to_owned());
        let error = (known.failure().cloned()).unwrap_or(Error::Unreachable { peer, cause });
        self.inner.lose(endpoint, &error);
        self.sever();
    }
}
