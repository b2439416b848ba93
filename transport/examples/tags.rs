//! A tag's high half names a session. A receiver waits for any message of one, and gives it a buffer of its length.

use std::time::Duration;

use rucx::{Error, Tag, Tags, Worker};

const SESSION: u64 = !0 << 32;

pub fn main() -> Result<(), Error> {
    let worker = Worker::with_parameters(&[("devices", "lo")])?;
    let myself = worker.connect(worker.address())?;
    myself.send(Tag(6 << 32 | 1), b"for another session")?;
    myself.send(Tag(7 << 32 | 2), b"for this one")?;

    let of_session = Tags::masked(7 << 32, SESSION);
    let found = worker.wait_for_message(None, of_session, Duration::MAX)?;
    assert_eq!(found.map(|message| message.full_tag), Some(7 << 32 | 2));

    // Unlike a probe, a claim keeps other threads from receiving the message first.
    let message = worker.claim(None, of_session)?.expect("it was just found");
    let mut text = vec![0; message.outcome().len];
    message.receive(&mut text)?;
    assert_eq!(text, b"for this one");
    println!("{}", String::from_utf8_lossy(&text));
    Ok(())
}
