use std::sync::atomic::Ordering::Relaxed;

use super::format::CHUNK;
use super::*;

const PEERS: u32 = 3000;

fn peer(rank: u32) -> Peer {
    Peer {
        rank: Some(rank),
        link: "tcp".into(),
    }
}

/// A file of several chunks, read while its writer still has it.
fn written() -> Vec<u8> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join(file_name(7));
    let process = Process {
        rank: 7,
        ranks: PEERS,
        host: "h\"1\n".into(),
        ..Process::default()
    };
    let (mut writer, times) = Writer::new(Writer::create(&path).unwrap(), process).unwrap();
    times.inside.store(5, Relaxed);
    for rank in 0..PEERS {
        let tally = writer.peer(peer(rank)).unwrap();
        tally.bytes.store(rank.into(), Relaxed);
    }
    let refusal = Writer::create(&path).unwrap_err();
    assert_eq!(refusal.kind(), std::io::ErrorKind::AlreadyExists);
    std::fs::read(path).unwrap()
}

#[test]
fn counters_are_in_the_file_as_soon_as_they_are_stored() {
    let bytes = written();
    assert!(bytes.len() > 2 * CHUNK);
    let rank = Rank::read_from(&bytes[..]).unwrap();
    assert_eq!((rank.damage, rank.times.inside), (None, 5));
    assert_eq!(rank.process.host, "h\"1\n");
    let peers = (rank.peers.into_iter()).map(|(peer, tally)| (peer, tally.bytes));
    assert!(peers.eq((0..PEERS).map(|rank| (peer(rank), rank.into()))));
}

#[test]
fn a_cut_file_says_so_and_gives_the_records_before_the_cut() {
    let bytes = written();
    let whole = Rank::read_from(&bytes[..]).unwrap();
    for len in (0..400).chain([CHUNK - 1, CHUNK, CHUNK + 9, bytes.len() - 1]) {
        match Rank::read_from(&bytes[..len]) {
            Ok(rank) => {
                assert!(matches!(rank.damage, Some(Damage::Cut { .. })), "{len}");
                assert!(whole.peers.starts_with(&rank.peers));
                assert!(len < CHUNK || !rank.peers.is_empty());
            }
            Err(error) => assert!(matches!(error, Unreadable::Empty) && len < 300, "{len}"),
        }
    }
}

#[test]
fn other_files_and_later_versions_are_told_apart() {
    let read = |bytes: &[u8]| Rank::read_from(bytes).unwrap_err();
    assert!(matches!(read(b"notes"), Unreadable::Foreign));
    assert!(matches!(read(&[0; CHUNK]), Unreadable::Empty));
    let mut bytes = written();
    bytes[8] = 9;
    assert!(matches!(read(&bytes), Unreadable::Newer(9)));
}

#[test]
fn damage_costs_only_the_rest_of_its_chunk() {
    let mut bytes = written();
    bytes[CHUNK..][..64].fill(0xff);
    let rank = Rank::read_from(&bytes[..]).unwrap();
    assert_eq!(rank.damage, Some(Damage::Garbled(CHUNK as u64)));
    assert_eq!(rank.peers.last().unwrap().0, peer(PEERS - 1));
}
