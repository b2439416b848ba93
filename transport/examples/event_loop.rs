//! A server that sleeps in `poll`, and counts the bytes of any number of streams without copying them.

use std::io::{self, Write};
use std::os::fd::AsFd;

use rucx::Worker;
use rustix::event::{PollFd, PollFlags, poll};

const THIS_HOST: &[(&str, &str)] = &[("devices", "lo")];
const CLIENTS: usize = 3;

pub fn main() -> io::Result<()> {
    let server = Worker::with_parameters(THIS_HOST)?;
    let mut listener = server.listen("127.0.0.1:0")?;
    let port = listener.local_addr();
    let clients = [(); CLIENTS].map(|()| {
        std::thread::spawn(move || -> io::Result<()> {
            let mut stream = Worker::with_parameters(THIS_HOST)?.dial(port)?.stream();
            stream.write_all(&[1; 100_000])?;
            Ok(stream.finish().wait().0.map(drop)?)
        })
    });

    let (mut bytes, mut ended) = (0, 0);
    while ended < CLIENTS {
        if server.readable().is_empty() && server.arm() {
            let sources = [server.as_fd(), listener.as_fd()];
            poll(
                &mut sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)),
                None,
            )?;
        }
        server.progress();
        while listener.try_accept()?.is_some() {}
        for client in server.readable() {
            match client.stream().next_fragment()? {
                Some(fragment) if fragment.is_empty() => ended += 1,
                Some(fragment) => bytes += fragment.len(),
                None => {}
            }
        }
    }

    for client in clients {
        client.join().expect("the client does not panic")?;
    }
    assert_eq!(bytes, CLIENTS * 100_000);
    println!("{CLIENTS} clients sent {bytes} bytes");
    Ok(())
}
