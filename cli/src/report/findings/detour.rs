//! How to keep a job off a bad device.

use std::collections::BTreeSet;

use crate::report::job::Job;

/// The devices that the lanes of all `hosts` used, less the `bad` ones.
fn remaining<'a>(job: &'a Job, hosts: &[String], bad: &BTreeSet<&str>) -> Vec<&'a str> {
    let of_host = |host: &String| {
        let devices = job.devices.iter().filter(|device| device.host == *host);
        let mut used: BTreeSet<_> = devices.map(|device| &*device.device).collect();
        // The bad one has another name on this host, and may be any of these.
        if used.is_disjoint(bad) {
            used.clear();
        }
        used.retain(|name| *name != "lo" && !bad.contains(name));
        used
    };
    let common = hosts.iter().map(of_host).reduce(|a, b| &a & &b);
    common.into_iter().flatten().collect()
}

/// It lists the good devices. To exclude the bad ones would cancel the site's own list, and let
/// traffic onto networks that the job was kept from.
pub fn advice(job: &Job, hosts: &[String], bad: &BTreeSet<&str>) -> String {
    let which = match hosts {
        [_] => "that host",
        _ => "those hosts",
    };
    match &*remaining(job, hosts, bad).join(",") {
        "" => format!("Meanwhile avoid {which}."),
        good => format!("Meanwhile set `RUCX_DEVICES={good}`, or avoid {which}."),
    }
}
