//! A client streams lines to a server, which answers with their number.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::SocketAddr;

use rucx::Worker;

/// Without this a worker listens on every network device.
const THIS_HOST: &[(&str, &str)] = &[("devices", "lo")];

fn client(port: SocketAddr) -> io::Result<String> {
    let mut stream = Worker::with_parameters(THIS_HOST)?.dial(port)?.stream();
    for number in 0..1000 {
        writeln!(stream, "line {number}")?;
    }
    stream.finish().wait().0?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;
    Ok(answer)
}

pub fn main() -> io::Result<()> {
    let server = Worker::with_parameters(THIS_HOST)?;
    let mut listener = server.listen("127.0.0.1:0")?;
    let port = listener.local_addr();
    let client = std::thread::spawn(move || client(port));

    let mut stream = listener.accept()?.stream();
    let lines: Vec<_> = BufReader::new(&stream).lines().collect::<Result<_, _>>()?;
    write!(stream, "{} lines", lines.len())?;
    stream.finish().wait().0?;
    server.close().wait().0?;

    let answer = client.join().expect("the client does not panic")?;
    assert_eq!(answer, "1000 lines");
    println!("the server read {answer}");
    Ok(())
}
