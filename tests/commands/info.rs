//! What `rucx info` reports, and that jobs agree with it.

use rucx_params::PARAMS;
use rucx_tests::{Job, Link, Protocol, machine};
use serde_json::{Value, json};

use crate::{PARAMETER_FILE, User};

#[track_caller]
fn printed(user: &User, variables: &[(&str, &str)], args: &str) -> String {
    let output = user.rucx(variables, args).output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn facts(user: &User, variables: &[(&str, &str)]) -> Value {
    serde_json::from_str(&printed(user, variables, "info --json")).unwrap()
}

#[track_caller]
fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let mut items = list.as_array().unwrap().iter();
    let found = items.find(|item| item["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {list:#}"))
}

#[test]
fn timing_shows_what_is_chosen_unless_parameters_fix_it() {
    let choices = |variables| {
        let facts: Value =
            serde_json::from_str(&printed(&User::new(), variables, "info --timed --json")).unwrap();
        facts["choices"].as_array().unwrap().clone()
    };
    let (chosen, fixed) = (
        choices(&[]),
        [
            ("RUCX_SHM_COPY", "vector"),
            ("RUCX_SINGLE_COPY_THRESH", "inf"),
        ],
    );
    let has = |subject| chosen.iter().any(|choice| choice["for"] == subject);
    assert_eq!(
        has("cell-frames"),
        cfg!(target_arch = "x86_64"),
        "{chosen:?}"
    );
    assert!(
        has("rendezvous") || !machine::has_cross_memory_attach(),
        "{chosen:?}"
    );
    assert_eq!(choices(&fixed), [] as [Value; 0]);
    assert_eq!(facts(&User::new(), &[])["choices"], Value::Null);
}

#[test]
fn a_list_of_btl_tcp_is_shown_where_it_applies() {
    let user = User::new().with(PARAMETER_FILE, "btl = ^tcp\nbtl_tcp_if_include = absent0\n");
    let followed = facts(&user, &[]);
    let list = named(&followed["parameters"], "btl_tcp_if_include");
    assert_eq!([&list["value"], &list["source"]], ["absent0", "file"]);
    let devices = named(&followed["links"], "tcp")["devices"].as_array();
    assert!(devices.unwrap().iter().all(|device| device["name"] == "lo"));
    let overridden = &facts(&user, &[("UCX_NET_DEVICES", "all")])["parameters"];
    assert_eq!(overridden.as_array().unwrap().len(), PARAMS.len());
}

#[test]
fn each_parameter_says_where_it_came_from() {
    let file =
        "# mine\r\npml_rucx_stats = 0\r\nspml_rucx_devices = lo,mlx5_0:1  \r\npml_rucx_tls =\n";
    let user = User::new().with(PARAMETER_FILE, file);
    let variables = [
        ("OMPI_MCA_pml_rucx_stats", "on"),
        ("OMPI_MCA_spml_rucx_sleep", "no"),
        ("RUCX_DEVICES", "overridden0"),
        ("RUCX_RNDV_THRESH", "4k"),
        ("UCX_TLS", "sm"),
    ];
    let parameters = &facts(&user, &variables)["parameters"];
    assert_eq!(parameters.as_array().unwrap().len(), PARAMS.len());
    let line = format!("{}:3", user.path(PARAMETER_FILE));
    let text = printed(&user, &variables, "info");
    for (name, value, source, place) in [
        ("devices", "lo,mlx5_0:1", "file", Some(line.as_str())),
        (
            "stats",
            "on",
            "environment",
            Some("OMPI_MCA_pml_rucx_stats"),
        ),
        (
            "sleep",
            "no",
            "environment",
            Some("OMPI_MCA_spml_rucx_sleep"),
        ),
        ("rndv_thresh", "4k", "environment", Some("RUCX_RNDV_THRESH")),
        ("tls", "self,shm", "environment", Some("UCX_TLS")),
        ("priority", "0", "default", None),
    ] {
        let expected = json!({"name": name, "value": value, "source": source, "place": place});
        assert_eq!(*named(parameters, name), expected);
        let row = [name, value, place.unwrap_or(source)];
        let is_row = |line: &str| line.split_whitespace().eq(row);
        assert!(text.lines().any(is_row), "{row:?} is not in:\n{text}");
    }
}

#[test]
fn links_show_their_devices_and_capabilities_or_why_they_are_absent() {
    let variables = [("RUCX_DEVICES", "127.0.0.1"), ("RUCX_TLS", "^verbs")];
    let links = &facts(&User::new(), &variables)["links"];
    let expected = json!({
        "name": "tcp",
        "absence": null,
        "capabilities": ["between_hosts", "several_lanes", "builtin_keepalive"],
        "devices": [{"name": "lo", "kind": "loopback", "address": "127.0.0.1/8"}],
        "protocols": [{"name": "eager", "from": 0}, {"name": "rendezvous", "from": 65537}],
    });
    assert_eq!(*named(links, "tcp"), expected);
    let absence = &named(links, "verbs")["absence"];
    assert_eq!(absence, "tls=self,shm,tcp leaves out verbs");
}

#[test]
fn jobs_change_protocol_at_the_sizes_shown() {
    let (variable, size) = ("RUCX_SHM_RING_SIZE", "64k");
    let links = &facts(&User::new(), &[(variable, size)])["links"];
    let from = |name| named(&named(links, "shm")["protocols"], name)["from"].as_u64();
    let sending = |bytes: u64| {
        let job = Job::new("basic", "one_way").arg(1).arg(bytes);
        job.on_shm().ranks(2).env(variable, size).passes()
    };
    let rendezvous = from("rendezvous").unwrap();
    sending(rendezvous - 1).avoided(Link::Shm, Protocol::ANY_RENDEZVOUS);
    sending(rendezvous).avoided(Link::Shm, &[Protocol::Eager]);
    if machine::has_cross_memory_attach() {
        sending(from("single-copy").unwrap()).avoided(Link::Shm, &[Protocol::Rendezvous]);
    }
}

#[test]
fn more_ranks_make_eager_messages_shorter() {
    let text = printed(&User::new(), &[("RUCX_TLS", "shm")], "info --ranks 64");
    assert!(text.contains("eager         0 to 8192 bytes"), "{text}");
}

#[test]
fn a_bad_value_in_a_file_is_an_error_that_names_the_line() {
    let user = User::new().with(PARAMETER_FILE, "\npml_rucx_tls = shn\n");
    let output = user.rucx(&[], "info --json").output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(1)
            && output.stdout.is_empty()
            && message.contains("mca-params.conf:2: invalid value \"shn\" for pml_rucx_tls"),
        "{output:?}"
    );
}

#[test]
fn the_engine_is_described_without_open_mpi() {
    let (user, no_mpi) = (User::new(), [("PATH", "/nonexistent")]);
    assert!(facts(&user, &[])["open_mpi"]["version"].is_string());
    let alone = facts(&user, &no_mpi);
    assert!(alone["open_mpi"].is_null() && named(&alone["links"], "shm")["absence"].is_null());
    assert!(printed(&user, &no_mpi, "info").contains("mpirun is not on PATH"));
}
