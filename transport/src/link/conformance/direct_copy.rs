//! What [`DirectCopy`](crate::link::DirectCopy) must do.

use super::rig::{PEER, Rig};
use crate::link::{Class, End, Links, Side};

pub fn both_ends_reach_memory_and_share_claims(mut rig: Rig<impl Links>) {
    rig.send(Class::Data, &[]).unwrap();
    rig.drain();
    let (sender, receiver) = (0, rig.ends.len() - 1);
    let (mut remote, mut local) = (vec![3u8; 9000], vec![0; 9000]);
    let address = remote.as_mut_ptr().expose_provenance() as u64;
    assert!(
        rig.ends[receiver].reaches_memory(PEER),
        "cross-memory attach is denied here"
    );
    rig.ends[receiver].read(PEER, address, &mut local).unwrap();
    rig.ends[sender]
        .write(PEER, address + 1, &[4; 8998])
        .unwrap();
    assert_eq!(local, [3; 9000]);
    assert_eq!(remote, [&[3][..], &[4; 8998], &[3]].concat());

    let table = |end: usize, side| rig.ends[end].claims(PEER, side).unwrap();
    let share = table(receiver, Side::Receiving).open(5, 2048);
    assert_eq!(
        table(sender, Side::Sending).claim(share, 2048, End::Front, 1),
        Some(0..1024)
    );
    let rest = table(receiver, Side::Receiving).claim(share, 2048, End::Back, 2048);
    assert_eq!(rest, Some(1024..2048));
}
