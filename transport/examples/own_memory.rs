//! A program lends its own vector to a peer, and takes it back with the peer's bytes in it.

use rucx::{Error, Worker};

const THIS_HOST: &[(&str, &str)] = &[("devices", "lo")];

pub fn main() -> Result<(), Error> {
    let owner = Worker::with_parameters(THIS_HOST)?;
    let region = owner.register_buffer(b"Hello, _____!".to_vec())?;

    let (address, key) = (owner.address().to_vec(), region.key().to_vec());
    let writer = std::thread::spawn(move || {
        let owner = Worker::with_parameters(THIS_HOST)?.connect(&address)?;
        owner.open(&key)?.put(7, b"world")?;
        owner.flush().wait().0?;
        owner.send(0, b"")
    });
    // The put is served during this wait.
    owner.receive(None, Some(0), &mut [])?;
    writer.join().expect("the writer does not panic")?;

    let text = region.into_inner();
    assert_eq!(text, b"Hello, world!");
    println!("{}", String::from_utf8_lossy(&text));
    Ok(())
}
