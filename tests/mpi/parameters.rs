//! Where parameters come from, what they change, and what happens to bad ones.

use std::process::Command;

use rucx_params::PARAMS;
use rucx_tests::Protocol::{Eager, Rendezvous, SingleCopy};
use rucx_tests::{Job, Launcher, Link, Protocol, Topology, machine, stage};

use crate::{all_to_all, link, one_way};

const MIB: u64 = 1 << 20;

#[track_caller]
fn travels_by(job: Job, protocols: &[Protocol]) {
    let others = Protocol::ALL
        .iter()
        .filter(|other| !protocols.contains(other));
    let others: Vec<_> = others.copied().collect();
    job.passes().avoided(job.link(), &others);
}

#[track_caller]
fn stops_saying(job: Job, pieces: &[&str]) {
    let outcome = job.run();
    assert!(outcome.failed(), "{outcome}");
    outcome.assert_says(pieces);
}

/// Eager unless a parameter says otherwise.
fn short() -> Job {
    one_way(3, 2048)
}

#[test]
fn ompi_info_lists_every_parameter() {
    let output = Command::new("ompi_info")
        .args(["--param", "pml", "rucx", "--level", "9"])
        .envs(stage::exports())
        .output()
        .unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
    let listing = String::from_utf8(output.stdout).unwrap();
    assert!(!PARAMS.is_empty());
    for param in PARAMS {
        let name = format!("\"pml_rucx_{}\"", param.name);
        assert!(listing.contains(&name), "{name} is not in:\n{listing}");
    }
}

#[test]
fn by_default_short_messages_are_eager_and_long_ones_are_not() {
    travels_by(short(), &[Eager]);
    travels_by(one_way(3, MIB), Protocol::ANY_RENDEZVOUS);
}

#[test]
fn rndv_thresh_is_the_first_size_that_is_not_eager() {
    travels_by(one_way(3, 2047).param("rndv_thresh", "2KiB"), &[Eager]);
    travels_by(short().param("rndv_thresh", "2K"), Protocol::ANY_RENDEZVOUS);
}

#[test]
fn infinite_rndv_thresh_sends_long_messages_eagerly() {
    let traffic = one_way(20, MIB).param("rndv_thresh", "inf").passes();
    // The first may leave before the receiver has lent any of its budget.
    traffic.carried(link(), &[Eager], MIB);
}

#[test]
fn single_copy_follows_its_switch_and_threshold() {
    let long = || one_way(3, 8 * MIB).on_shm();
    travels_by(long().param("single_copy", "off"), &[Rendezvous]);
    if machine::has_cross_memory_attach() {
        for (name, value) in [("shm_ring_size", "16k"), ("single_copy_thresh", "1m")] {
            let job = long().param(name, value);
            job.passes().used(Link::Shm, &[SingleCopy]);
        }
        let always = short()
            .on_shm()
            .param("rndv_thresh", "0")
            .param("single_copy_thresh", "0");
        always.passes().used(Link::Shm, &[SingleCopy]);
    }
    travels_by(
        long().param("single_copy_thresh", "inf"),
        Protocol::ANY_RENDEZVOUS,
    );
}

#[test]
fn the_largest_ring_works() {
    let job = one_way(40, MIB).on_shm().param("shm_ring_size", "16m");
    // Otherwise some would go eagerly, by a lease.
    let job = job.param("rndv_thresh", "64k");
    travels_by(job.param("single_copy", "0"), &[Rendezvous]);
}

#[test]
fn every_spelling_of_a_parameter_applies() {
    let plain = || short().launcher(Launcher::Mpirun).mca("pml", "rucx");
    for job in [
        short().mca("spml_rucx_rndv_thresh", "1k"),
        short().env("OMPI_MCA_pml_rucx_rndv_thresh", "1k"),
        short().env("RUCX_RNDV_THRESH", "1k"),
        short().env("UCX_RNDV_THRESH", "1k"),
        plain().env("RUCX_RNDV_THRESH", "1k"),
    ] {
        travels_by(job, Protocol::ANY_RENDEZVOUS);
    }
}

#[test]
fn ucx_variables_apply_only_where_ours_are_unset() {
    let job = || short().env("UCX_RNDV_THRESH", "1k");
    travels_by(job().param("rndv_thresh", "4k"), &[Eager]);
    travels_by(job().env("RUCX_RNDV_THRESH", "4k"), &[Eager]);
    short()
        .on_shm()
        .env("UCX_TLS", "self")
        .param("tls", "self,shm")
        .passes();
}

#[test]
fn links_are_read_as_people_type_them() {
    for (topology, ours, theirs) in [
        (Topology::Shm, ["Self, SHM", "^tcp"], "sm,self"),
        (Topology::Tcp, ["Self, TCP", "^shm"], "tcp,self"),
    ] {
        let job = all_to_all().on(topology).without_param("tls");
        for links in ours {
            job.clone().param("tls", links).passes();
        }
        job.without_param("devices")
            .env("UCX_TLS", theirs)
            .env("UCX_NET_DEVICES", "lo")
            .passes();
    }
}

#[test]
fn a_peer_that_tls_rules_out_is_named() {
    stops_saying(short().param("tls", "self"), &["rank 1", "tls"]);
    let job = short().without_param("tls");
    stops_saying(job.env("UCX_TLS", "self"), &["rank 1", "tls"]);
}

#[test]
fn one_rank_needs_only_the_self_link() {
    all_to_all().ranks(1).param("tls", "self").passes();
}

#[test]
fn verbose_explains_the_link_in_lines_of_its_own() {
    let outcome = short().param("verbose", "1").run();
    outcome.traffic().used(link(), &[Eager]);
    outcome.assert_says(&[link().name()]);
    assert_eq!(
        outcome.messages().len(),
        outcome.remarks().len(),
        "{outcome}"
    );
}

#[test]
fn a_bad_value_stops_the_job_and_lists_the_valid_ones() {
    stops_saying(short().param("tls", "shn"), &["tls", "shn", "self", "shm"]);
    stops_saying(
        short().param("rndv_thresh", "lots"),
        &["rndv_thresh", "lots", "inf"],
    );
    stops_saying(
        short().param("shm_ring_size", "1k"),
        &["shm_ring_size", "1k", "16"],
    );
    stops_saying(
        short().env("RUCX_SLEEP", "maybe"),
        &["RUCX_SLEEP", "maybe", "off"],
    );
    stops_saying(
        short().without_param("tls").env("UCX_TLS", "shn"),
        &["UCX_TLS", "shn"],
    );
}

#[test]
fn every_parameter_rejects_nonsense() {
    // Any text is a path.
    for param in PARAMS
        .iter()
        .filter(|param| !["secret_file", "report"].contains(&param.name))
    {
        stops_saying(short().param(param.name, "1/x/2"), &[param.name, "1/x/2"]);
    }
}

#[test]
fn a_bad_value_stops_a_job_that_gets_rucx_by_priority() {
    let job = short().launcher(Launcher::Mpirun).param("priority", "60");
    stops_saying(job.param("tls", "shn"), &["tls", "shn"]);
}

#[test]
fn an_unknown_name_gets_one_warning_with_the_nearest_real_one() {
    let job = || all_to_all().ranks(3);
    for job in [
        job().param("rndv_tresh", "1k"),
        job().mca("spml_rucx_rndv_tresh", "1k"),
        job().env("RUCX_RNDV_TRESH", "1k"),
    ] {
        let outcome = job.run();
        outcome.traffic().used(link(), Protocol::ALL);
        assert_eq!(
            (outcome.remarks().len(), outcome.messages().len()),
            (1, 1),
            "{outcome}"
        );
        let warning = outcome.remarks()[0].to_lowercase();
        assert!(
            warning.contains("rndv_tresh") && warning.contains("rndv_thresh"),
            "{outcome}"
        );
    }
}

#[test]
fn bad_parameters_do_not_touch_a_job_that_does_not_ask_for_rucx() {
    let job = all_to_all()
        .launcher(Launcher::Mpirun)
        .param("rndv_thresh", "lots")
        .param("rndv_tresh", "1k")
        .env("RUCX_SLEEP", "maybe")
        .env("UCX_TLS", "shn");
    for job in [job.clone(), job.mca("pml", "ob1")] {
        assert_eq!(job.run().quiet_traffic().flows(), []);
    }
}
