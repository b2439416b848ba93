//! An endpoint's callback tells of a peer that has gone, although nothing is under way.

use std::sync::mpsc::channel;
use std::time::Duration;

use rucx::{Error, ErrorKind, Worker};

const THIS_HOST: &[(&str, &str)] = &[("devices", "lo")];

pub fn main() -> Result<(), Error> {
    let worker = Worker::with_parameters(THIS_HOST)?;
    let other = Worker::with_parameters(THIS_HOST)?;
    let peer = worker.connect(other.address())?;
    let (report, reports) = channel();
    peer.on_error(move |error| report.send(error).expect("the main thread listens"));

    peer.send(0, b"hello")?;
    let link = peer.link().expect("a send has opened the way");
    println!("over {link}: {:?}", link.capabilities());
    drop(other);

    let error = loop {
        worker.wait(Duration::from_millis(100));
        if let Ok(error) = reports.try_recv() {
            break error;
        }
    };
    assert_eq!(error.kind(), ErrorKind::PeerLost);
    println!("{error}");
    Ok(())
}
