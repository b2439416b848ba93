//! One wait serves both messages and new callers, of whom the server rejects some.

use std::time::Duration;

use rucx::{Dial, Error, ErrorKind, Worker};

const THIS_HOST: &[(&str, &str)] = &[("devices", "lo")];
const WELCOME: u64 = 7;

pub fn main() -> Result<(), Error> {
    let server = Worker::with_parameters(THIS_HOST)?;
    let mut listener = server.listen("127.0.0.1:0")?;
    let port = listener.local_addr();
    let client = std::thread::spawn(move || {
        let client = Worker::with_parameters(THIS_HOST)?;
        let call = |id| client.start_dial(port, &Dial::default().client_id(id));
        let refusal = call(1)?.flush().wait().0.expect_err("it is not welcome");
        assert_eq!(refusal.kind(), ErrorKind::Rejected);
        println!("{refusal}");
        call(WELCOME)?.send(0, b"hello")
    });

    let hello = loop {
        server.wait(Duration::MAX);
        while let Some(caller) = listener.try_next_caller()? {
            match caller.client_id() {
                WELCOME => drop(caller.accept()?),
                _ => caller.reject(),
            }
        }
        if let Some(message) = server.claim(None, None)? {
            break message;
        }
    };
    assert_eq!(hello.receive(&mut [0; 5])?.len, 5);
    client.join().expect("the client does not panic")
}
