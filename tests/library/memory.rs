//! Puts, gets and atomics.

use rucx::{Atomic, ErrorKind, Link, SharedKey, Status};

use crate::{Side, beside, bounded, drive, finish, on_each_link, pair, random_bytes};

fn access_a_region(a: &Side, b: &Side, may_be_mapped: bool) {
    let (region, data) = (b.worker.register(1 << 20).unwrap(), random_bytes(300_000));
    let remote = a.peer.open(region.key()).unwrap();
    beside(b, || {
        a.peer.send(0, b"").unwrap();
        let is_direct = a.peer.link().unwrap().capabilities().direct_access;
        assert_eq!(
            (remote.size(), remote.is_mapped()),
            (1 << 20, may_be_mapped && is_direct)
        );

        remote.put(17, &data[..100]).unwrap();
        drop(remote.start_put(117, data[100..].to_vec()));
        a.worker.flush().wait().0.unwrap();
        let mut found = vec![0; data.len()];
        region.read(17, &mut found).unwrap();
        assert!(found == data);
        region.write(17, b"own").unwrap();
        remote.get(17, &mut found).unwrap();
        assert!(found[..3] == *b"own" && found[3..] == data[3..]);
        let (outcome, bytes) = remote.start_get(18, [0; 2]).wait();
        assert_eq!((outcome.unwrap().len, &bytes), (2, b"wn"));

        let steps = [
            (Atomic::Add(u32::MAX), 0),
            (Atomic::Add(13), u32::MAX),
            (Atomic::And(6), 12),
            (Atomic::Or(3), 4),
            (Atomic::Xor(9), 7),
            (
                Atomic::CompareSwap {
                    expected: 1,
                    new: 2,
                },
                14,
            ),
            (
                Atomic::CompareSwap {
                    expected: 14,
                    new: 5,
                },
                14,
            ),
            (Atomic::Swap(8), 5),
        ];
        for (atomic, previous) in steps {
            assert_eq!(remote.atomic(4, atomic), Ok(previous));
        }
        assert_eq!(remote.start_atomic(0, Atomic::Add(0u64)).wait().1, 8 << 32);
    });
    for error in [
        remote.put((1 << 20) - 1, b"ab").unwrap_err(),
        remote.get(usize::MAX, &mut [0]).unwrap_err(),
        remote.atomic(4, Atomic::Add(1u64)).unwrap_err(),
        region.write(1 << 20, b"a").unwrap_err(),
        a.peer.open(&region.key()[1..]).unwrap_err(),
        b.worker.register(0).unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
    }
}

#[test]
fn accesses_work_by_the_best_path() {
    on_each_link(&[], |a, b| access_a_region(a, b, true));
}

#[test]
fn accesses_work_without_a_mapping() {
    on_each_link(&[("direct_access", "off")], |a, b| {
        access_a_region(a, b, false)
    });
}

#[test]
fn a_handle_may_outlive_its_region() {
    for link in [Link::Loopback, Link::Shm, Link::Tcp] {
        bounded(move || {
            let [a, b] = pair(link, &[]);
            let remote = a.peer.open(b.worker.register(8).unwrap().key()).unwrap();
            let live = b.worker.register(8).unwrap();
            let mapped = a.peer.open(live.key()).unwrap();
            drop(live);
            assert_eq!(mapped.is_mapped(), link != Link::Tcp);
            for remote in [remote, mapped] {
                drop(remote.start_put(0, [1; 8]));
                let flush = a.worker.flush();
                drive(&[&a, &b], &flush);
                match flush.status() {
                    Status::Failed(error) => assert_eq!(error.kind(), ErrorKind::Refused),
                    _ => assert!(remote.is_mapped()),
                }
            }
        });
    }
}

#[test]
fn a_key_opens_only_at_its_owner() {
    let [a, _b] = pair(Link::Shm, &[]);
    let error = a
        .peer
        .open(a.worker.register(8).unwrap().key())
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        "the key is that of another worker's region"
    );
}

#[test]
fn the_programs_own_memory_is_served_until_it_is_taken_back() {
    on_each_link(&[], |a, b| {
        let data = random_bytes(300_000);
        let region = b.worker.register_buffer(vec![0; data.len() + 1]).unwrap();
        let remote = a.peer.open(region.key()).unwrap();
        drop(remote.start_put(1, data.clone()));
        finish(&[a, b], a.peer.flush()).0.unwrap();
        assert!(finish(&[a, b], remote.start_get(1, vec![0; data.len()])).1 == data);
        assert!(region.into_inner()[1..] == data);
    });
}

/// A write to these bytes would fault.
#[test]
fn a_read_only_region_refuses_every_write() {
    static BYTES: [u8; 1 << 17] = [7; 1 << 17];
    on_each_link(&[], |a, b| {
        let key = SharedKey::new(BYTES.len()).unwrap();
        let region = b.worker.register_read_only(&key, &BYTES).unwrap();
        let remote = a.peer.open(key.as_bytes()).unwrap();
        assert_eq!(
            region.write(0, &[1]).unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
        for len in [1, BYTES.len()] {
            drop(remote.start_put(0, vec![1; len]));
            assert_eq!(
                finish(&[a, b], a.peer.flush()).0.unwrap_err().kind(),
                ErrorKind::Refused
            );
        }
        for offset in [0, 4] {
            assert!(
                finish(&[a, b], remote.start_atomic(offset, Atomic::Add(1u32)))
                    .0
                    .is_err()
            );
        }
        assert_eq!(finish(&[a, b], remote.start_get(0, [0; 2])).1, [7; 2]);
    });
}
