//! Hosts without a device, or without libibverbs.

use std::fs;
use std::process::Command;

use rucx_tests::{Job, Link, Topology, machine, stage};
use tempfile::TempDir;

use crate::{ANY, all_to_all, over_verbs};

const WITHOUT_DEVICES: &[&str] = &[
    "unshare",
    "--map-root-user",
    "--mount",
    "sh",
    "-c",
    r#"mount -t tmpfs tmpfs /sys/class && exec "$@""#,
    "sh",
];

#[track_caller]
fn is_quiet_unless_demanded(job: Job, cause: &str) {
    let traffic = job.clone().param("tls", "^shm").run().quiet_traffic();
    traffic.used(Link::Tcp, ANY).avoided(Link::Verbs, ANY);
    let outcome = job.param("tls", "verbs,self").run();
    assert!(outcome.failed(), "{outcome}");
    outcome.assert_says(&["cannot open any link", cause]);
}

#[test]
fn the_component_needs_no_rdma_library() {
    let mut entries = stage::exports().flat_map(|(_, value)| value.split(':'));
    let library = entries.find_map(|entry| {
        Some(format!("{entry}/librucx.so")).filter(|file| fs::exists(file).unwrap())
    });
    let library = library.expect("`rucx env` names the components' directory");
    let output = Command::new("readelf")
        .args(["-d", "--dyn-syms", "-W", &library])
        .output()
        .unwrap();
    let listing = String::from_utf8_lossy(&output.stdout);
    assert!(listing.contains("[libc.so.6]"), "{output:?}");
    for name in ["libibverbs", "librdmacm", " ibv_", " rdma_"] {
        assert!(!listing.contains(name), "{name} is in:\n{listing}");
    }
}

#[test]
fn without_a_device_verbs_is_quietly_absent_unless_it_is_demanded() {
    let mut job = all_to_all().on(Topology::Tcp).without_vader();
    if fs::exists("/sys/class/infiniband_verbs").unwrap() {
        if !machine::can_run_under(&[WITHOUT_DEVICES]) {
            return;
        }
        job = job.inside(WITHOUT_DEVICES);
    }
    is_quiet_unless_demanded(job, "this host has no verbs device");
}

in_the_vm! {
    fn without_the_library_verbs_is_quietly_absent_unless_it_is_demanded() {
        let directory = TempDir::new().unwrap();
        fs::write(directory.path().join("libibverbs.so.1"), "").unwrap();
        let job = over_verbs(all_to_all()).param("devices", "rxe0,lo");
        let job = job.env("LD_LIBRARY_PATH", directory.path().to_str().unwrap());
        // Open MPI would report each of its own components that needs the library.
        let job = job.mca("mca_base_component_show_load_errors", "0");
        is_quiet_unless_demanded(job, "cannot load libibverbs");
    }
}
