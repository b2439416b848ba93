//! The machine's network. Device `rxeN` sits on `netN`, whose wire ends at `portN` of one switch.
//! TCP between the ranks stays inside the kernel, so a fault on a wire hits only verbs.

use std::fs;
use std::process::Command;

use rucx_tests::Job;

use crate::{on_devices, over_verbs};

pub fn across_one_lane(job: Job) -> Job {
    on_devices(["rxe0", "rxe2"], over_verbs(job))
}

pub fn across_two_lanes(job: Job) -> Job {
    on_devices(["rxe0,rxe1", "rxe2,rxe3"], over_verbs(job))
}

pub fn across_one_lane_and_tcp(job: Job) -> Job {
    on_devices(["rxe0,lo", "rxe2,lo"], over_verbs(job).param("tls", "^shm"))
}

/// A command that drops a device's packets, of which no adapter hears.
pub fn silence(device: usize) -> String {
    format!("tc qdisc add dev net{device} root netem loss 100%")
}

/// A command that takes a device's port down.
pub fn unplug(device: usize) -> String {
    format!("ip link set port{device} down")
}

/// Dropping it undoes every fault.
#[must_use]
pub struct Repairs;

impl Drop for Repairs {
    fn drop(&mut self) {
        shell(
            "nft flush ruleset
            echo 0 >/proc/sys/kernel/randomize_va_space
            for n in 0 1 2 3; do
                tc qdisc del dev net$n root 2>/dev/null || true
                ip link set port$n mtu 4200 up
                until grep -q ACTIVE /sys/class/infiniband/rxe$n/ports/1/state; do sleep 0.1; done
            done",
        );
    }
}

/// Causes a fault ahead of a job.
pub fn with_fault(script: &str) -> Repairs {
    let repairs = Repairs;
    shell(script);
    repairs
}

/// The machine otherwise gives all ranks the same addresses, which could hide the use of a wrong one.
pub fn with_random_addresses() -> Repairs {
    with_fault("echo 2 >/proc/sys/kernel/randomize_va_space")
}

fn shell(script: &str) {
    // `Repairs` would otherwise empty the firewall of whatever machine this is.
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    assert_eq!(host.trim(), "rxe-vm", "run this test by `make test-verbs`");
    let status = Command::new("timeout")
        .args(["60", "sh", "-ec", script])
        .status();
    assert!(status.unwrap().success(), "`{script}` failed");
}

fn counter(path: String) -> u64 {
    fs::read_to_string(path).unwrap().trim().parse().unwrap()
}

pub fn bytes_sent(device: usize) -> u64 {
    counter(format!("/sys/class/net/net{device}/statistics/tx_bytes"))
}

/// How often the device has had no receive for a message.
pub fn receiver_not_ready_answers(device: usize) -> u64 {
    counter(format!(
        "/sys/class/infiniband/rxe{device}/ports/1/hw_counters/send_rnr_err"
    ))
}
