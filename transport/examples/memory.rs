//! Clients claim places in a server's table with an atomic, and put their entries there.

use rucx::{Atomic, Error, Worker};

const THIS_HOST: &[(&str, &str)] = &[("devices", "lo")];
/// The table follows a counter.
const TABLE: usize = size_of::<u64>();

fn client(address: &[u8], key: &[u8], entry: u8) -> Result<(), Error> {
    let worker = Worker::with_parameters(THIS_HOST)?;
    let region = worker.connect(address)?.open(key)?;
    let place = TABLE + region.atomic(0, Atomic::Add(1u64))? as usize;
    region.put(place, &[entry])?;
    worker.flush().wait().0?;
    let mut found = [0];
    region.get(place, &mut found)?;
    assert_eq!(found, [entry]);
    Ok(())
}

pub fn main() -> Result<(), Error> {
    let server = Worker::with_parameters(THIS_HOST)?;
    let region = server.register(TABLE + 3)?;
    for entry in *b"abc" {
        let (address, key) = (server.address().to_vec(), region.key().to_vec());
        let client = std::thread::spawn(move || client(&address, &key, entry));
        // Only clients that cannot map the region, as on another host, need this.
        while !client.is_finished() {
            server.progress();
        }
        client.join().expect("the client does not panic")?;
    }
    let mut table = [0; 3];
    region.read(TABLE, &mut table)?;
    assert_eq!(&table, b"abc");
    println!("the table holds {}", table.escape_ascii());
    Ok(())
}
