//! What every [`Link`](crate::link::Link) must do.

use super::rig::{PEER, Rig};
use crate::link::{Class, Links};

pub fn frames_of_every_length_arrive_whole_and_in_order(mut rig: Rig<impl Links>) {
    let mut random = fastrand::Rng::with_seed(7);
    let (mut sent, mut received) = (Vec::new(), Vec::new());
    for round in 0..3000 {
        let longest = [0, 56, 57, 300, rig.max_frame][round % 5];
        let len = if round % 3 == 0 {
            longest
        } else {
            random.usize(..=longest)
        };
        let mut frame = vec![0; len];
        random.fill(&mut frame);
        if rig.send(Class::Data, &frame).is_err() {
            received.extend(rig.drain());
            assert_eq!(
                rig.send(Class::Data, &frame),
                Ok(()),
                "a drained lane has room"
            );
        }
        sent.push(frame);
    }
    received.extend(rig.drain());
    assert!(sent == received);
}

pub fn only_the_bytes_that_were_filled_are_sent(mut rig: Rig<impl Links>) {
    let fill = |room: &mut [u8]| {
        room.fill(9);
        70
    };
    rig.ends[0]
        .send(PEER, rig.lane, Class::Data, 1000, fill)
        .unwrap();
    rig.send(Class::Data, &[1]).unwrap();
    assert_eq!(rig.drain(), [vec![9; 70], vec![1]]);
}

pub fn control_frames_pass_a_lane_that_is_full_of_data(mut rig: Rig<impl Links>) {
    let count = (0..)
        .take_while(|_| rig.send(Class::Data, &[5; 40]).is_ok())
        .count();
    for _ in 0..10 {
        assert_eq!(rig.send(Class::Control, &[6; 40]), Ok(()));
    }
    assert_eq!(rig.drain().len(), count + 10);
}

pub fn a_stopped_poll_keeps_the_rest(mut rig: Rig<impl Links>) {
    (0..3).for_each(|byte| rig.send(Class::Data, &[byte]).unwrap());
    rig.await_adapter();
    rig.inbox.stops = true;
    assert_eq!(rig.poll(), 1);
    assert_eq!(rig.drain(), [[0], [1], [2]]);
}
