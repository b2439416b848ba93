//! Keeping several requests under way.

use std::collections::VecDeque;

use rucx::{Error, Request};

use super::aligned::Aligned;

/// Runs `count` requests, each with one of `buffers`, and gives those back. Requests end oldest first.
pub fn run<B: Send + 'static>(
    count: u64,
    buffers: &mut Vec<B>,
    mut start: impl FnMut(B) -> Request<B>,
) -> Result<(), Error> {
    let mut pending = VecDeque::<Request<B>>::with_capacity(buffers.len());
    let finish = |request: Request<B>| {
        let (result, buffer) = request.wait();
        result.map(|_| buffer)
    };
    for _ in 0..count {
        let buffer = match buffers.pop() {
            Some(buffer) => buffer,
            None => finish(pending.pop_front().expect("there is a buffer"))?,
        };
        pending.push_back(start(buffer));
    }
    for request in pending {
        buffers.push(finish(request)?);
    }
    Ok(())
}

/// Buffers for receives or gets: enough to hide a round trip, and few enough to stay in the cache.
pub fn receive_buffers(size: usize) -> Vec<Aligned> {
    Vec::from_iter((0..((512 << 10) / size).clamp(2, 64)).map(|_| Aligned::zeroed(size)))
}
