//! What a link with RDMA offers beside frames: moving bytes with no call from the peer.

use crate::datatype::Block;
use crate::memory::RemoteKey;
use crate::types::endpoint::Endpoint;

/// Why memory is exposed.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "verbs"), expect(dead_code))]
pub(crate) enum Purpose {
    /// This peer is to read it once.
    Rts(Endpoint),
    /// Any peer may read and write it. A shared mapping stays the parent's after a fork.
    /// `on_host` processes of this host expose as much.
    Region { is_shared: bool, on_host: usize },
}

/// A copy between `local` and as many bytes of a peer's.
#[derive(Clone, Copy)]
#[cfg_attr(not(any(test, feature = "verbs")), expect(dead_code))]
pub(crate) struct Transfer {
    /// Names it when it has ended.
    pub id: u64,
    pub is_write: bool,
    /// Not empty, and lent until the end or until the peer is disconnected.
    pub local: Block,
    pub remote: RemoteKey,
}
