//! The lists by which a site keeps `btl/tcp` off a network. No job here loads that component.

use rucx_tests::{Job, Lab, Launcher, Link, Outcome};

use crate::{ANY, across, at_once};

/// Each host has `rail0`, `rail1` and the launcher's `mgmt`, and only `setting` chooses among them.
fn job(setting: &str) -> Job {
    let lab = Lab::of(2).rails(2).unconfigured();
    let lab = lab
        .after("unset OMPI_MCA_btl_tcp_if_include")
        .after(setting);
    across(lab, Job::new("basic", "all_to_all")).param("verbose", "1")
}

#[track_caller]
fn devices_used(outcome: &Outcome) -> Vec<&'static str> {
    outcome.traffic().used(Link::Tcp, ANY);
    let is_used = |name: &&str| outcome.stderr.contains(&format!("tcp {name} ("));
    ["mgmt", "rail0", "rail1"]
        .into_iter()
        .filter(is_used)
        .collect()
}

#[test]
fn data_keeps_to_the_lists_unless_devices_is_set() {
    needs_labs!();
    let file = "echo 'btl_tcp_if_exclude = lo,mg,10.88.1.0/24' >list; \
                export OMPI_MCA_mca_base_param_files=$PWD/list";
    let outcomes = at_once([
        job("true").mca("btl_tcp_if_include", "rail1"),
        job("export OMPI_MCA_btl_tcp_if_include=10.88.0.0/24"),
        job(file),
        job("export OMPI_MCA_btl_tcp_if_include=rail0").param("devices", "rail1"),
    ]);
    let used = Vec::from_iter(outcomes.iter().map(devices_used));
    assert_eq!(used, [["rail1"], ["rail0"], ["rail0"], ["rail1"]]);
}

#[test]
fn a_default_steps_aside_if_one_host_has_no_way_to_the_others() {
    needs_labs!();
    let job = job("export OMPI_MCA_btl_tcp_if_include=rail0").launcher(Launcher::Mpirun);
    let job = job
        .param("priority", "60")
        .mca("pml", "^ucx")
        .mca("btl", "self,tcp");
    let outcome = job.env_of_rank(1, "UCX_NET_DEVICES", "mlx5_0:1").run();
    assert_eq!(outcome.traffic().flows(), []);
    outcome.assert_says(&["leaving the job to another PML", "mlx5_0:1"]);
}
