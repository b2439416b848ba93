use std::fs;
use std::sync::Arc;

use rucx_params::Config;

use super::{Region, RemoteRegion, Scope};
use crate::datatype::{Block, Buffer, Plan, Shape};
use crate::memory::SharedMemory;
use crate::sys::lock::Threading;
use crate::types::completion::{Started, Status};
use crate::worker::{Identity, Worker};

/// It counts those of the process, so only one test here may share a file.
fn server_threads() -> usize {
    let name = |task: fs::DirEntry| fs::read_to_string(task.path().join("comm")).ok();
    let names = fs::read_dir("/proc/self/task")
        .unwrap()
        .flatten()
        .filter_map(name);
    names.filter(|name| name == "rucx-fd-server\n").count()
}

fn is_done(started: Started) -> bool {
    matches!(started, Started::Finished(Status::Done(_)))
}

#[test]
fn a_hundred_regions_take_one_thread_and_are_mapped_apart() {
    const LEN: usize = 20_000;
    let lookup = |name: &str| (name == "tls").then(|| "self,shm".to_owned());
    let config: Config = rucx_params::resolve(&lookup, &[]).unwrap().config;
    let (name, label, local_peers, warn) = (1, String::new(), 0, |_: &str| {});
    let identity = Identity {
        name,
        label,
        local_peers,
        warn,
    };
    let worker = Arc::new(Worker::new(&config, identity, Threading::CONCURRENT).unwrap());
    let (scope, own) = (
        Scope::new(&worker),
        worker.endpoint_at(name, worker.address()).unwrap(),
    );
    let share = |_| {
        let memory = SharedMemory::create("test", LEN).unwrap();
        // SAFETY: the tuple drops the memory last.
        let region = Region::register(&worker, unsafe { memory.range() });
        let file = worker.share(&memory).unwrap();
        (region.key(Some(&file)), region, file, memory)
    };
    let mut shared: Vec<_> = (0..100).map(share).collect();
    let remotes: Vec<_> = (shared.iter())
        .map(|(key, ..)| RemoteRegion::open(&scope, own, key))
        .collect();
    assert_eq!(server_threads(), 1);
    for (remote, byte) in remotes.iter().zip(0u8..) {
        // SAFETY: a put to a mapping ends within its call.
        let from = unsafe { Block::new(&byte, 1) };
        assert!(is_done(remote.put(0, from.into(), None)));
    }
    for ((.., memory), byte) in shared.iter().zip(0u8..) {
        let mut found = [0xFF];
        // SAFETY: the memory outlives the call.
        let range = unsafe { memory.range() };
        assert!(range.get(0, found.as_mut_slice().into()) && found == [byte]);
    }

    // A buffer with gaps passes in several pieces.
    let (offset, len, count, stride) = (0, 1, 1, 0);
    let plan = Arc::new(Plan::new(
        &[Shape::Blocks {
            offset,
            len,
            count,
            stride,
        }],
        2,
    ));
    // SAFETY: the bytes span the plan, and an access to a mapping ends within its call.
    let every_other = |bytes: &mut [u8]| unsafe {
        Buffer::planned(bytes.as_mut_ptr(), bytes.len() / 2, plan.clone())
    };
    let mut source: Vec<_> = (0..2 * (LEN - 1))
        .map(|at| (at % 2 * 255) as u8 | (at % 251) as u8)
        .collect();
    let mut target = vec![0xFF; source.len()];
    assert!(!is_done(remotes[0].put(2, every_other(&mut source), None)));
    assert!(is_done(remotes[0].put(1, every_other(&mut source), None)));
    assert!(is_done(remotes[0].get(1, every_other(&mut target), None)) && target == source);

    let stale = shared.remove(0).0;
    let refusal = stale.file().unwrap().claim(LEN).unwrap_err();
    assert_eq!(refusal.kind(), std::io::ErrorKind::ConnectionRefused);
}
