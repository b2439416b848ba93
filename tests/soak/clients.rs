//! A server of the library, and clients that come and go.

use std::time::Instant;

use rucx::{Fill, Worker};

use crate::setting;

const SAMPLES: u64 = 10;

fn worker(link: &str) -> Worker {
    Worker::with_parameters(&[("tls", link), ("devices", "lo"), ("shm_ring_size", "64k")]).unwrap()
}

/// Resident KiB, and descriptors.
fn footprint() -> (u64, usize) {
    let process = procfs::process::Process::myself().unwrap();
    (
        process.status().unwrap().vmrss.unwrap(),
        process.fd_count().unwrap(),
    )
}

/// Each client sends a message and some bytes, and gets an answer. A worker takes milliseconds to start and end, so
/// it stands for `repeats` clients: the first dials, and the others connect again by address.
fn serve(link: &'static str, clients: u64, repeats: u64) {
    let (server, start) = (worker(link), Instant::now());
    let mut listener = server.listen("127.0.0.1:0").unwrap();
    let (port, address) = (listener.local_addr(), server.address().to_vec());
    let callers = std::thread::spawn(move || {
        let (mut client, mut answer) = (worker(link), [0; 8]);
        for number in 0..clients {
            let server = if number.is_multiple_of(repeats) {
                client = worker(link);
                client.dial(port).unwrap()
            } else {
                client.connect(&address).unwrap()
            };
            server.stream().send(b"never read").unwrap();
            server.send(0, &number.to_le_bytes()).unwrap();
            server.stream().receive(&mut answer, Fill::All).unwrap();
            assert_eq!(
                (
                    answer,
                    server.link().map_or(link.to_owned(), |it| it.to_string())
                ),
                (number.to_le_bytes(), link.to_owned())
            );
            drop(server.abort());
        }
    });
    let mut samples = Vec::new();
    for served in 1..=clients {
        let _caller = (served - 1)
            .is_multiple_of(repeats)
            .then(|| listener.accept().unwrap());
        let mut question = [0; 8];
        let client = server.endpoint(
            server
                .receive(None, None, &mut question)
                .unwrap()
                .from
                .unwrap(),
        );
        drop((client.stream().start_send(question), client.close()));
        samples.extend(served.is_multiple_of(clients / SAMPLES).then(footprint));
    }
    while !callers.is_finished() || server.connection_count() > 0 {
        server.progress();
    }
    callers.join().unwrap();
    println!(
        "{clients} clients over {link} in {:.0?}; KiB and descriptors: {samples:?}",
        start.elapsed()
    );
    let ((early_memory, early_files), (memory, files)) = (samples[1], footprint());
    assert!(memory < early_memory + 1024 && files <= early_files);
}

#[test]
fn a_server_holds_nothing_for_the_clients_that_it_has_closed() {
    let clients = setting("SOAK_CLIENTS", 1_000_000);
    serve("shm", clients, 100);
    serve("tcp", clients / 100, 2);
}
