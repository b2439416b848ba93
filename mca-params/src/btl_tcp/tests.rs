//! The lists at work, among the other ways to choose devices.

use super::INCLUDE;
use crate::{Resolved, resolve};

const HOST: [(&str, &str); 6] = [
    ("lo", "127.0.0.1"),
    ("eth1", "10.1.0.5"),
    ("eth1", "fd01::5"),
    ("eth10", "10.10.0.5"),
    ("ib0", "192.168.0.5"),
    ("docker0", "172.17.0.1"),
];

fn resolved(lists: [&str; 2], environment: &[(&str, &str)]) -> Resolved {
    let environment = Vec::from_iter(environment.iter().map(|&(a, b)| (a.into(), b.into())));
    let mut resolved = resolve(&|_| None, &environment).unwrap();
    resolved.follow_btl_tcp(|name| Some(lists[usize::from(name != INCLUDE)].to_owned()));
    resolved
}

fn chosen(resolved: &Resolved) -> String {
    let host = HOST.map(|(name, ip)| (name, ip.parse().unwrap()));
    let allowed = |&&(name, ip): &&_| resolved.config.devices.allows_tcp(name, ip, &host);
    Vec::from_iter(host.iter().filter(allowed).map(|(name, _)| *name)).join(" ")
}

#[test]
fn the_lists_choose_as_they_do_for_btl_tcp() {
    for (lists, expected) in [
        (["", ""], "lo eth1 eth1 eth10 ib0 docker0"),
        (["eth1", ""], "lo eth1 eth1"),
        ([" 'ib0, 10.1.0.0/16,' # fast\r", ""], "lo eth1 ib0"),
        (["absent0", ""], "lo"),
        (["ib0", "ib0"], "lo ib0"),
        (["", "lo,docker,eth1"], "lo ib0"),
        (["", "127.0.0.1/8,10.1.2.3/16"], "lo eth10 ib0 docker0"),
    ] {
        let resolved = resolved(lists, &[]);
        assert_eq!(chosen(&resolved), expected, "{lists:?}");
        assert!(resolved.warnings.is_empty());
        let devices = resolved.config.devices;
        assert!(devices.allows(&["mlx5_0:1"], [10, 1, 0, 5].into()) && !devices.are_named());
    }
}

#[test]
fn a_choice_of_devices_overrides_them() {
    for variable in ["RUCX_DEVICES", "UCX_NET_DEVICES"] {
        let chosen = |value| chosen(&resolved(["eth1", ""], &[(variable, value)]));
        assert_eq!(chosen("ib0"), "ib0");
        assert_eq!(chosen("all").split(' ').count(), HOST.len());
    }
}

#[test]
fn an_entry_that_cannot_be_read_is_named() {
    for entry in [
        "10.1.0/16",
        "10.1.0.0/33",
        "eth1 eth10",
        "eth1;eth10",
        "eth*",
        "^eth1",
    ] {
        let resolved = resolved([&format!("ib0,{entry}"), ""], &[]);
        assert_eq!(chosen(&resolved), "lo ib0");
        assert!(matches!(&resolved.warnings[..], [only] if only.contains(entry)));
    }
}
