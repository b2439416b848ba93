//! The exchange by MPI messages.

use std::path::Path;

use crate::payload::{SIZES, check, payload, peer_of};
use crate::world::World;

pub fn exchange(directory: &Path) -> Result<(), String> {
    let world = World::start(directory)?;
    trade_payloads(&world)?;
    world.end()
}

/// Returns the peer.
pub fn trade_payloads(world: &World) -> Result<i32, String> {
    let peer = peer_of(world.rank, world.ranks)?;
    for len in SIZES {
        check(&world.trade(&payload(world.rank, len), peer)?, peer)?;
    }
    Ok(peer)
}
