//! What a rank finds on its host, as lines of `rucx-probe NAME VALUE`.

use std::fs;
use std::path::Path;

use crate::world::World;

fn read(file: impl AsRef<Path>) -> String {
    let text = fs::read_to_string(file).unwrap_or_default();
    text.trim().to_owned()
}

pub fn describe(directory: &Path) -> Result<(), String> {
    let kernel = |name| read(format!("/proc/sys/kernel/{name}"));
    println!("rucx-probe kernel {}", kernel("osrelease"));
    let (name, boot) = (kernel("hostname"), kernel("random/boot_id"));
    println!("rucx-probe identity {name} {boot}");

    let entries = |directory| fs::read_dir(directory).into_iter().flatten().flatten();
    for device in entries("/sys/class/net") {
        let mtu = read(device.path().join("mtu"));
        println!("rucx-probe mtu {} {mtu}", device.file_name().display());
    }
    for adapter in entries("/sys/class/infiniband") {
        println!("rucx-probe adapter {}", adapter.file_name().display());
    }

    let world = World::start(directory)?;
    println!("rucx-probe open-mpi {}", world.version()?);
    // Only now, since Open MPI can be told to raise them.
    let limits = read("/proc/self/limits");
    for (name, label) in [
        ("memlock", "Max locked memory"),
        ("nofile", "Max open files"),
    ] {
        let row = limits.lines().find_map(|line| line.strip_prefix(label));
        let soft_and_hard = Vec::from_iter(row.unwrap_or_default().split_whitespace().take(2));
        println!("rucx-probe {name} {}", soft_and_hard.join(" "));
    }
    world.end()
}
