//! A handler reads a header, fetches the long data behind it, and replies with its sum.

use std::time::Duration;

use rucx::{Error, Worker};

const THIS_HOST: &[(&str, &str)] = &[("devices", "lo")];
const SUM: u16 = 1;

pub fn main() -> Result<(), Error> {
    let server = Worker::with_parameters(THIS_HOST)?;
    server.set_handler(SUM, |message| {
        let (client, tag) = (message.sender().clone(), u32::from(message.header()[0]));
        let room = vec![0u8; message.len()];
        message.fetch(room).on_end(move |result, data| {
            if result.is_ok() {
                let sum: u64 = data.into_iter().map(u64::from).sum();
                let _reply = client.start_send(tag, sum.to_le_bytes());
            }
        });
    });

    let address = server.address().to_vec();
    let client = std::thread::spawn(move || -> Result<u64, Error> {
        let (client, mut sum) = (Worker::with_parameters(THIS_HOST)?, [0; 8]);
        let server = client.connect(&address)?;
        server.send_active(SUM, &[42], &vec![3; 1 << 20])?;
        client.receive(Some(&server), Some(42), &mut sum)?;
        Ok(u64::from_le_bytes(sum))
    });
    while !client.is_finished() {
        server.wait(Duration::from_millis(10));
    }
    let sum = client.join().expect("the client does not panic")?;
    assert_eq!(sum, 3 << 20);
    println!("the sum is {sum}");
    Ok(())
}
