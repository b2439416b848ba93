//! What [`Rdma`](crate::link::Rdma) must do.

use super::rig::{PEER, Rig};
use crate::datatype::{Block, BlockMut};
use crate::link::{Links, Local, Purpose, Transfer};

pub fn transfers_write_and_read_pinned_memory(mut rig: Rig<impl Links>) {
    // The first is copied through a link's own buffers, and the second registered.
    for len in [9000, 200_000] {
        let (mut region, source, mut read) = (vec![3u8; len + 2], vec![4; len], vec![0; len]);
        // SAFETY: the vectors outlive the handle, and are not touched until the transfers have ended.
        let (memory, from, into) = unsafe {
            (
                BlockMut::new(region.as_mut_ptr(), len + 2),
                Block::new(source.as_ptr(), len),
                BlockMut::new(read.as_mut_ptr(), len),
            )
        };
        let purpose = Purpose::Region {
            memory,
            is_shared: true,
            on_host: 1,
        };
        let handle = rig.ends[1].pin(purpose).unwrap();
        for (id, local, offset) in [
            (7, Local::Source(from), 1),
            (8, Local::Destination(into), 0),
        ] {
            let remote = handle.remote.advanced(offset);
            assert!(rig.ends[0].can_transfer(PEER, remote));
            rig.ends[0].transfer(PEER, Transfer { id, local, remote });
            rig.serve_until(|rig| !rig.inbox.transfers.is_empty());
            assert_eq!(std::mem::take(&mut rig.inbox.transfers), [(id, true)]);
        }
        drop(handle);
        assert!(region == [&[3][..], &source, &[3]].concat());
        assert!(read == region[..len]);
    }
}
