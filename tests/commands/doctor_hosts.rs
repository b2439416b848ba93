//! What `rucx doctor --host` finds among hosts that are network namespaces, one of them odd.

use std::process::Command;
use std::{fs, iter};

use rucx_tests::{machine, stage};

use crate::User;
use crate::compare::assert_gone;
use crate::doctor::{Findings, series_directory, with_mpirun};

const LAB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/netns-hosts");

/// Runs the doctor on `h1` of so many hosts with two rails, after a shell has run `preparation` there.
fn in_lab(hosts: usize, preparation: &str, args: &str) -> Findings {
    let script = format!(
        "[ -n \"$NETNS_HOSTS_DIR\" ] || NETNS_HOSTS_RAILS=2 exec '{LAB}' {hosts} sh -e \"$0\" \"$@\"
        PATH=$PATH:/usr/sbin:/sbin rucx='{}' components='{}'
        {preparation}
        exec \"$rucx\" doctor \"$@\"",
        stage::rucx().display(),
        stage::rucx().with_file_name("..").join(series_directory()).display(),
    );
    let mut user = User::new().with("lab", &script);
    // Unlike a file that we have just written, the shell cannot be open for writing in another test's child.
    user.rucx = "/bin/sh".into();
    Findings::of(user.rucx(&[], &format!("-e lab {args}")))
}

/// A preparation after which the remote shell first runs these `case` arms on the host's name.
fn logins(arms: &str) -> String {
    format!(
        r#"cat >agent <<'END'
#!/bin/sh
for word; do case $word in {arms} esac; done
exec netns-agent "$@"
END
        chmod +x agent
        export OMPI_MCA_plm_rsh_agent=$PWD/agent PRTE_MCA_plm_ssh_agent=$PWD/agent"#
    )
}

/// Asserts that these are all the faults, and that the first line of each names its host and no other.
#[track_caller]
fn assert_faults(findings: &Findings, expected: &[(&str, &str, &[&str])]) {
    let is_fault = |line: &&String| line.starts_with("BROKEN") || line.starts_with("warning");
    let faults = Vec::from_iter(findings.0.iter().filter(is_fault));
    assert_eq!(faults.len(), expected.len(), "{:#?}", findings.0);
    for (fault, (verdict, host, pieces)) in iter::zip(faults, expected) {
        let (first_line, _) = fault.split_once("         ").unwrap();
        let named = (1..10).map(|number| format!("h{number}"));
        let named = Vec::from_iter(named.filter(|name| first_line.contains(name)));
        assert_eq!(named, [*host], "{fault}");
        let fits = fault.starts_with(verdict) && pieces.iter().all(|it| fault.contains(it));
        assert!(fits, "no {verdict} {pieces:?} in {fault}");
    }
}

#[test]
fn healthy_hosts_give_no_finding() {
    if !machine::has_labs() {
        return;
    }
    let args = "--timeout 90 --host h2:4,h1, h3,h2,localhost";
    let findings = in_lab(3, "", args);
    assert_faults(&findings, &[]);
    findings
        .has("skipped", &["host localhost: it is h1 again"])
        .has("ok", &["rucx runs on 3"])
        .has("ok", &["rucx: ", env!("CARGO_PKG_VERSION")])
        .has("ok", &["MTU: 1500"])
        .has(
            "ok",
            &[
                "2 lanes of tcp (rail0, rail1)",
                "h2 and h1, h2 and h3, h1 and h3",
            ],
        )
        .has("ok", &["latency: ", " us"])
        .has("ok", &["bandwidth: ", " MB/s"]);
}

#[test]
fn a_slow_host_is_named_and_not_its_partners() {
    if !machine::has_labs() {
        return;
    }
    let slow = "netns-hosts rate h2 20mbit";
    let findings = in_lab(3, slow, "--timeout 90 --host h1,h2,h3");
    assert_faults(&findings, &[("warning", "h2", &["bandwidth: ", "ethtool"])]);
}

#[test]
fn each_oddity_is_laid_at_its_own_host() {
    if !machine::has_labs() {
        return;
    }
    // h1 comes last, so that its pairs have the launcher's own host as their second.
    let preparation =
        logins("h2) ulimit -n 300; ulimit -l 16 ;; h5) echo no such host >&2; exit 255 ;;")
            + r#"
        ip link set rail0 mtu 1400; ip link set rail1 mtu 1400
        netns-hosts on h3 ip address flush dev rail1
        netns-hosts on h4 mount -t tmpfs tmpfs "$components""#;
    let args = "--timeout 90 --host h2,h3,h4,h5,h1";
    let findings = in_lab(4, &preparation, args);
    assert_faults(
        &findings,
        &[
            ("BROKEN", "h4", &["lacks rucx", "same path"]),
            ("BROKEN", "h5", &["cannot be reached", "> no such host"]),
            ("warning", "h2", &["locked memory: h2 has 16 KiB"]),
            ("warning", "h2", &["open files: h2 has 300"]),
            ("warning", "h1", &["MTU: h1 has 1400", "others have 1500"]),
            (
                "warning",
                "h3",
                &["1 lane of tcp (rail0)", "2 lanes of tcp"],
            ),
        ],
    );
}

#[test]
fn a_host_that_the_others_cannot_reach_is_named() {
    // Unlike a cut, a refusal needs no timeout to pass.
    let wall = "netns-hosts on h3 nft 'add table ip wall
        add chain ip wall in { type filter hook input priority 0; }
        add chain ip wall out { type filter hook output priority 0; }
        add rule ip wall in ip saddr 10.88.0.0/16 tcp flags syn reject with tcp reset
        add rule ip wall out ip daddr 10.88.0.0/16 tcp flags == syn reject with tcp reset'";
    let trial = format!("PATH=$PATH:/usr/sbin:/sbin; {wall}");
    if !machine::can_run_under(&[&[LAB, "3", "sh", "-c", &trial]]) {
        return;
    }
    let findings = in_lab(3, wall, "--timeout 90 --host h1,h2,h3");
    assert_faults(
        &findings,
        &[("BROKEN", "h3", &["no job works", "> rucx[", "refused"])],
    );
}

/// A user whose mpirun makes the ranks' answers up, after `script` has changed them for some `$host`.
/// A test can have no second release or kernel, and no adapter.
fn with_made_up_hosts(script: &str) -> User {
    with_mpirun(&format!(
        r#"for word; do case $word in h?) host=$word ;; esac; done
        rucx='9.1 (aaa)' mpi=4.1.1 kernel=6.1 memlock=unlimited link=verbs
        {script}
        printf 'rucx-probe %s\n' "identity $host" "kernel $kernel" "open-mpi $mpi" 'adapter port0' \
            "memlock $memlock $memlock" 'nofile 9 9' 'figures 1e-6 1e9 0' 'figures 1e-6 1e9 0'
        echo "rucx[0]: version $rucx, rank 0 on $host (pid 1), tls=all"
        echo "rucx[0]: reached rank 1 on $host (pid 2) over $link port0 (a to b): 9 bytes sent""#
    ))
}

#[test]
fn what_wastes_the_adapters_of_all_hosts_is_a_warning() {
    let user = with_made_up_hosts("memlock=65536 link=tcp");
    Findings::of(user.rucx(&[], "doctor --host h1,h2"))
        .has("warning", &["h1, h2 have 64 KiB", "verbs copies"])
        .has("warning", &["hosts with RDMA adapters use tcp"])
        .has("skipped", &["it takes three hosts"]);
}

#[test]
fn other_versions_and_a_host_that_hangs_are_named() {
    let user = with_made_up_hosts(
        r#"case $* in *' h1 '*) link=tcp ;; esac
        case $host in
        h2) rucx='9.1 (bbb)' ;;
        h3) mpi=4.1.2 kernel=5.4 ;;
        h4) trap exit TERM; sleep 200 & echo $! >pid; wait ;;
        h5) echo rucx-probe reached yes; echo 'rucx-probe: usage: rucx-probe mpi|shmem LIBDIR'; exit 1 ;;
        esac"#,
    );
    let findings = Findings::of(user.rucx(&[], "doctor --timeout 5 --host h1,h2,h3,h4,h5"));
    assert_faults(
        &findings,
        &[
            ("BROKEN", "h4", &["did not end within 5 s"]),
            ("BROKEN", "h5", &["older release"]),
            ("warning", "h2", &["rucx: h2 has 9.1 (bbb)", "9.1 (aaa)"]),
            ("warning", "h3", &["Open MPI", "h3 has 4.1.2"]),
            ("warning", "h3", &["kernel: h3 has 5.4"]),
            ("warning", "h1", &["1 lane of tcp", "1 lane of verbs"]),
        ],
    );
    assert_gone(&fs::read_to_string(user.path("pid")).unwrap());
}

#[test]
fn a_name_that_would_be_an_option_starts_nothing() {
    let mut doctor = Command::new(stage::rucx());
    doctor.env("PATH", "/nonexistent");
    let output = doctor.args(["doctor", "--host", "h1,-v"]).output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(complaint.contains(r#""-v" starts with `-`"#), "{output:?}");
    assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
}

#[test]
fn a_hostfile_names_the_hosts() {
    let file = "\u{feff}# rack 1\r\nh1 slots=2\r\n\r\nh2\r\nh1\r\n";
    let user = with_made_up_hosts("").with("hosts", file);
    Findings::of(user.rucx(&[], "doctor --hostfile=~/hosts")).has("ok", &["rucx runs on 2"]);
    let output = user.rucx(&[], "doctor --hostfile absent").output().unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
}
