//! Tagged messages.

use rucx::{Datatype, ErrorKind, Link, Typed, Worker};

use crate::{Side, beside, bounded, drive, drive_until, on_each_link, pair, random_bytes, worker};

#[test]
fn messages_of_every_protocol_arrive_with_their_tag_and_sender() {
    on_each_link(&[], |a, b| {
        for len in [0, 1, 32, 33, 5000, 65_536, 65_537, 3 << 20] {
            let (data, tag) = (random_bytes(len), i32::MAX as u32 - len as u32);
            let send = a.peer.start_send(tag, data.clone());
            let mut buffer = vec![7; len + 1];
            let got = beside(a, || b.worker.receive(None, None, &mut buffer)).unwrap();
            assert_eq!((got.len, got.tag, got.from), (len, tag, Some(b.peer.id())));
            assert!(buffer[..len] == data && buffer[len] == 7);
            drive(&[a, b], &send);
            assert_eq!(send.wait().0.unwrap().from, None);
        }
    });
}

#[test]
fn a_peer_that_was_never_connected_to_is_told_apart_and_answered() {
    for link in [Link::Shm, Link::Tcp] {
        bounded(move || {
            let server = worker(link, &[]);
            let clients = [1u8, 2, 3].map(|number| {
                let address = server.address().to_vec();
                std::thread::spawn(move || {
                    let (client, mut answer) = (worker(link, &[]), [0]);
                    let server = client.connect(&address).unwrap();
                    server.send(0, &[number]).unwrap();
                    client.receive(Some(&server), Some(1), &mut answer).unwrap();
                    assert_eq!((answer, server.link()), ([10 * number], Some(link)));
                })
            });
            for _ in &clients {
                let mut question = [0];
                let from = server.receive(None, Some(0), &mut question).unwrap().from;
                server
                    .endpoint(from.unwrap())
                    .send(1, &[10 * question[0]])
                    .unwrap();
            }
            clients
                .into_iter()
                .for_each(|client| client.join().unwrap());
        });
    }
}

#[test]
fn a_probe_leaves_the_message_and_a_short_buffer_gets_its_start() {
    on_each_link(&[], |a, b| {
        beside(b, || a.peer.send(4, b"abcdef")).unwrap();
        let probe = |tag| b.worker.probe(Some(&b.peer), Some(tag)).unwrap();
        drive_until(&[a, b], || probe(4).is_some());
        assert_eq!((probe(4).unwrap().len, probe(5)), (6, None));
        let mut buffer = [0; 4];
        let error = b.worker.receive(None, Some(4), &mut buffer).unwrap_err();
        assert_eq!((error.kind(), &buffer), (ErrorKind::Truncated, b"abcd"));
        assert!(error.to_string().contains("6 bytes with tag 4"));
    });
}

/// A link that has many short messages ready hands them over together. Whatever breaks such a
/// run, each message goes to the oldest receive that accepts it.
#[test]
fn runs_of_short_messages_match_as_single_ones_do() {
    on_each_link(&[], |a, b| {
        for seed in 0..24 {
            let mut random = fastrand::Rng::with_seed(seed);
            let odds = [3, 30, 1000][seed as usize % 3];
            let messages: Vec<(u32, Vec<u8>)> = (0..300)
                .map(|_| {
                    let longest = if random.u32(..odds) == 0 { 200 } else { 32 };
                    let data = (0..random.usize(..=longest)).map(|_| random.u8(..));
                    let data = data.collect();
                    (u32::from(random.u32(..odds) == 0), data)
                })
                .collect();
            let post = |tag, room| b.worker.start_receive(Some(&b.peer), tag, vec![0; room]);
            // The receives for tag 2 are passed by every message.
            let bystanders: Vec<_> = (0..[0, 0, 2, 20][seed as usize % 4])
                .map(|_| post(Some(2), 8))
                .collect();
            let mut unclaimed: Vec<_> = messages.iter().collect();
            let mut claim = || {
                let place = if random.u32(..odds) == 0 {
                    random.usize(..unclaimed.len())
                } else {
                    0
                };
                let tag = (random.u32(..odds) > 0).then_some(unclaimed[place].0);
                let accepts = |message: &&(u32, _)| tag.is_none_or(|tag| tag == message.0);
                let message = unclaimed.remove(unclaimed.iter().position(accepts).unwrap());
                let room = if random.u32(..odds) == 0 { 5 } else { 200 };
                (post(tag, room), message)
            };
            let early = [0, 1, 150, 300][seed as usize / 6];
            let mut receives: Vec<_> = (0..early).map(|_| claim()).collect();
            let sends: Vec<_> = (messages.iter())
                .map(|(tag, data)| a.peer.start_send(*tag, data.clone()))
                .collect();
            sends.iter().for_each(|send| drive(&[a, b], send));
            while b.worker.progress() {}
            receives.extend((early..messages.len()).map(|_| claim()));
            for (receive, (tag, data)) in receives {
                drive(&[a, b], &receive);
                let (outcome, buffer) = receive.wait();
                let len = data.len().min(buffer.len());
                assert_eq!(buffer[..len], data[..len], "seed {seed}");
                let outcome = outcome.map(|got| (got.tag, got.len, got.from));
                let expected = match len == data.len() {
                    true => Ok((*tag, len, Some(b.peer.id()))),
                    false => Err(ErrorKind::Truncated),
                };
                assert_eq!(
                    outcome.map_err(|error| error.kind()),
                    expected,
                    "seed {seed}"
                );
            }
            bystanders.iter().for_each(|receive| receive.cancel());
        }
    });
}

#[test]
fn datatypes_gather_and_scatter() {
    on_each_link(&[], |a: &Side, b| {
        let matrix = random_bytes(24 * 30_000 + 5);
        let column = Datatype::new(24, Some(8..16)).unwrap();
        let halves_swapped = Datatype::new(10, [6..10, 0..4]).unwrap();
        let send = a.peer.start_send(0, Typed(matrix.clone(), column));
        let receive = (b.worker).start_receive(None, None, Typed(vec![9; 300_000], halves_swapped));
        drive(&[a, b], &receive);
        drive(&[a, b], &send);
        let (outcome, Typed(got, _)) = receive.wait();
        assert_eq!(outcome.unwrap().len, 240_000);
        for (got, row) in got.chunks(10).zip(matrix.chunks(24)) {
            assert_eq!(got, [&row[12..16], &[9, 9], &row[8..12]].concat());
        }
    });
}

#[test]
fn bad_input_is_named() {
    let [a, b] = pair(Link::Shm, &[]);
    let errors = [
        (a.peer.send_active(0, &[0; 9000], b"").err(), "9000 bytes"),
        (
            a.worker.probe(Some(&b.peer), None).err(),
            "another worker's",
        ),
        (a.worker.connect(b"hello").err(), "malformed"),
        (Datatype::new(8, Some(4..9)).err(), "4..9"),
        (Datatype::new(8, [0..8, 0..1]).err(), "9 bytes"),
        (Datatype::contiguous(0).err(), "0 bytes"),
        (Worker::with_parameters(&[("tls", "tpc")]).err(), "\"tpc\""),
        (
            Worker::with_parameters(&[("device", "lo")]).err(),
            "RUCX_DEVICES?",
        ),
    ];
    for (error, words) in errors {
        let error = error.expect(words);
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains(words), "{error}");
    }
}
