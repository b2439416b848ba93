//! A server closes each client's endpoint when it has answered, and then holds nothing for it.

use std::time::Duration;

use rucx::{Error, Worker};

const THIS_HOST: &[(&str, &str)] = &[("devices", "lo")];
const CLIENTS: u8 = 20;

pub fn main() -> Result<(), Error> {
    let server = Worker::with_parameters(THIS_HOST)?;
    let mut listener = server.listen("127.0.0.1:0")?;
    let port = listener.local_addr();
    let clients = std::thread::spawn(move || {
        (0..CLIENTS).try_for_each(|number| {
            let (client, mut answer) = (Worker::with_parameters(THIS_HOST)?, [0]);
            let server = client.dial(port)?;
            server.send(0, &[number])?;
            client.receive(Some(&server), None, &mut answer)?;
            assert_eq!(answer, [2 * number]);
            // By force, since nothing of its own is under way.
            server.abort().wait().0.map(drop)
        })
    });

    for _ in 0..CLIENTS {
        let (client, mut question) = (listener.accept()?, [0]);
        server.receive(Some(&client), None, &mut question)?;
        let _answer = client.start_send(0, [2 * question[0]]);
        // The answer leaves first.
        client.close().wait().0?;
    }
    clients.join().expect("the clients do not panic")?;

    while server.connection_count() > 0 {
        server.wait(Duration::from_millis(1));
    }
    println!("{CLIENTS} clients have come and gone");
    Ok(())
}
