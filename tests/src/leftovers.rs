//! What a killed job leaves behind.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use procfs::FromBufRead;
use procfs::net::UnixNetEntries;
use procfs::process::{FDTarget, MMapPath, Process};

use crate::Job;
use crate::session::wait_until;

const RANKS: usize = 3;

/// The names of what the processes have open or share by a mapping.
fn resources(processes: &[i32]) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for &pid in processes {
        let process = Process::new(pid).unwrap();
        names.extend(process.fd().unwrap().flatten().map(|fd| match fd.target {
            FDTarget::Path(path) => path.display().to_string(),
            FDTarget::MemFD(name) => format!("/memfd:{name}"),
            other => format!("{other:?}"),
        }));
        let maps = process.maps().unwrap().into_iter();
        let shared = maps.filter(|map| map.perms.as_str() == "rw-s");
        names.extend(shared.map(|map| match map.pathname {
            MMapPath::Path(path) => path.display().to_string(),
            MMapPath::Vsys(key) => format!("/SYSV{key:08x}"),
            other => format!("{other:?}"),
        }));
    }
    names
}

/// The Unix sockets that have a name: what [`resources`] calls each, and that name.
fn named_sockets() -> Vec<(String, String)> {
    // Another program's name need not be UTF-8, which `procfs::net::unix` would fail on.
    let table = fs::read("/proc/net/unix").unwrap();
    let table = UnixNetEntries::from_buf_read(String::from_utf8_lossy(&table).as_bytes());
    let sockets = table.unwrap().0.into_iter().filter_map(|entry| {
        let socket = format!("{:?}", FDTarget::Socket(entry.inode));
        Some((socket, entry.path?.display().to_string()))
    });
    sockets.collect()
}

fn files_named_after_rucx(directory: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().contains("rucx") {
            found.push(entry.path());
        }
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.extend(files_named_after_rucx(&entry.path()));
        }
    }
    found
}

/// Kills a job whose ranks announce `talking`, and returns the names of what it held.
///
/// Other programs use /dev/shm and SysV segments too, so this looks at what the job itself holds.
#[track_caller]
pub fn assert_none_after_sigkill(job: Job) -> BTreeSet<String> {
    let job = job.on_shm().ranks(RANKS).without_vader();
    let job = (0..RANKS).fold(job.start(), |job, rank| job.awaiting("talking", rank));

    let held = resources(&job.processes());
    let holds = |start| held.iter().any(|name| name.starts_with(start));
    // Open MPI itself keeps one file open there, which it has already deleted.
    let has_a_name = |name: &String| name.starts_with("/dev/shm") && !name.ends_with("(deleted)");
    assert!(!held.iter().any(has_a_name) && !holds("/SYSV"), "{held:#?}");
    let mut sockets = named_sockets();
    sockets.retain(|(socket, name)| held.contains(socket) && name.contains("rucx"));
    assert!(!sockets.is_empty(), "{held:#?}");
    assert!(
        sockets.iter().all(|(_, name)| name.starts_with("@rucx-")),
        "{sockets:#?}"
    );

    job.kill();
    assert_eq!(job.processes(), [] as [i32; 0]);
    // A process counts as gone once its first thread has, and its descriptors go with the last.
    wait_until(Instant::now() + Duration::from_secs(10), || {
        let remaining = named_sockets();
        sockets.retain(|socket| remaining.contains(socket));
        sockets.is_empty()
    });
    assert_eq!(sockets, []);
    for directory in [job.directory(), Path::new("/dev/shm")] {
        assert_eq!(files_named_after_rucx(directory), [] as [PathBuf; 0]);
    }
    held
}
