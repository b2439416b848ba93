//! What the two ranks send each other.

/// One size for the eager protocol, and one for the rendezvous.
pub const SIZES: [usize; 2] = [8, 1 << 20];

/// The period is a prime, so that a misplaced fragment shows.
pub fn payload(sender: i32, len: usize) -> Vec<u8> {
    (0..len)
        .map(|at| (at % 251) as u8 + 1 + sender as u8)
        .collect()
}

pub fn check(received: &[u8], sender: i32) -> Result<(), String> {
    let len = received.len();
    match received == payload(sender, len) {
        true => Ok(()),
        false => Err(format!("{len} bytes from rank {sender} arrived damaged")),
    }
}

pub fn peer_of(rank: i32, ranks: i32) -> Result<i32, String> {
    match ranks {
        2 => Ok(1 - rank),
        _ => Err(format!("the job's size is {ranks}, and should be 2")),
    }
}
