//! What [`Buffered`](crate::link::Buffered) must do.

use super::rig::{PEER, Rig};
use crate::link::{Buffered, Class, LaneState, Links};

pub fn marks_follow_the_frames_until_all_have_departed(mut rig: Rig<impl Links>) {
    let lane = rig.lane;
    let marks = |rig: &Rig<_>| Buffered::marks(&rig.ends[0], PEER, lane);
    for byte in 0..10 {
        let before = marks(&rig);
        rig.send(Class::Data, &[byte; 100]).unwrap();
        let after = marks(&rig);
        assert!(after.accepted > before.accepted);
        assert!((before.departed..=after.accepted).contains(&after.departed));
    }
    rig.serve_until(|rig| marks(rig).departed == marks(rig).accepted);
    assert!(!rig.ends[0].transmit(PEER, lane), "nothing is left");
    assert_eq!(rig.drain(), Vec::from_iter((0..10).map(|byte| [byte; 100])));
}

pub fn the_routes_lane_is_listed_until_its_peer_is_dropped(mut rig: Rig<impl Links>) {
    let link = &mut rig.ends[0];
    let first = &link.lanes(PEER)[0];
    assert!(first.lane == rig.lane && !first.lane.is_immediate());
    assert!(matches!(first.state, LaneState::Up(_)) && !first.name.is_empty());
    link.disconnect(PEER);
    assert!(link.lanes(PEER).is_empty());
    assert!(!link.has_room(PEER, rig.lane, Class::Control, 1));
}
