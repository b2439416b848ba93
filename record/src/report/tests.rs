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

/// Users keep such files, so this test may be added to, but never changed.
#[test]
fn every_record_of_format_version_1_is_read() {
    let place = r#"{"code":{"file":"/app","address":16,"modified":5}}"#;
    let site = format!(
        r#"{{"call_site":{{"site":{{"routine":"MPI_Recv","place":{{"script":{{"file":"a.py","line":3}}}},"through":{place}}},"communicator":"c"}}}}"#
    );
    let records = [
        (
            r#"{"process":{"job":"j","rank":1,"ranks":2,"host":"h","pid":3,"program":"p","version":"v","started":4,"cpus":[5],"is_spawned":true}}"#,
            11,
        ),
        (r#""sizes""#, 96),
        (r#""backlog""#, 5),
        (r#"{"traffic":{"link":"shm","protocol":"eager"}}"#, 2),
        (r#"{"peer":{"rank":0,"link":"shm"}}"#, 2),
        (r#"{"lane":{"rank":0,"link":"tcp","device":"eth0"}}"#, 5),
        (r#"{"awaited":{"rank":null}}"#, 1),
        (&site, 1),
        (r#"{"of_a_later_release":{}}"#, 3),
        (r#"{"collective":{"name":"bcast"}}"#, 3),
        (
            r#"{"adapter":{"link":"tcp","device":"eth0","is_hardware":true,"bits_per_second":9,"exclusion":null}}"#,
            0,
        ),
        (
            r#"{"event":{"kind":"failover","at":6,"text":"t","peer":0,"device":"eth1"}}"#,
            0,
        ),
    ];
    let mut bytes = [*b"rucx-rep", 1u64.to_le_bytes(), 65536u64.to_le_bytes()].concat();
    for (json, counters) in records {
        bytes.extend((json.len() as u64 | (8 * counters) << 32).to_le_bytes());
        bytes.extend(json.bytes());
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        bytes.extend((1..=counters).flat_map(u64::to_le_bytes));
    }
    bytes.resize(65536, 0);

    let rank = Rank::read_from(&bytes[..]).unwrap();
    let (times, backlog, flow, calls) = (
        rank.times,
        rank.backlog,
        rank.lanes[0].1,
        rank.collectives[0].1,
    );
    let in_order: [&[u64]; 8] = [
        &[
            times.elapsed,
            times.inside,
            times.waiting,
            times.running,
            times.preempted,
            times.has_finished,
            times.inside_on_other_threads,
            times.idle_since,
            times.idle_until,
            times.idle_site,
            times.idle_rank,
        ],
        &[
            backlog.messages,
            backlog.bytes,
            backlog.budget,
            backlog.sender,
            backlog.held_sends,
        ],
        &[
            flow.bytes,
            flow.timed_bytes,
            flow.timed,
            flow.congested,
            flow.retransmitted_bytes,
        ],
        &[calls.calls, calls.shared_memory_calls, calls.bytes],
        &[rank.sizes[0].messages, rank.traffic[0].1.bytes],
        &[rank.peers[0].1.messages],
        &[rank.awaited[0].1.time],
        &[rank.call_sites[0].1.time],
    ];
    for counters in in_order {
        assert!(
            counters.iter().copied().eq(1..=counters.len() as u64),
            "{rank:?}"
        );
    }
    assert_eq!(
        rank.call_sites[0].0.site.to_string(),
        "MPI_Recv at a.py:3, through /app+0x10"
    );
    assert_eq!(rank.adapters[0].bits_per_second, Some(9));
    assert_eq!(
        (rank.events[0].kind, rank.events[0].peer),
        (EventKind::Failover, Some(0))
    );
    assert_eq!((rank.process.rank, rank.damage), (1, None));
}
