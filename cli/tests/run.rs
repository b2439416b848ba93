//! `rucx run`: what it gives to a mock mpirun, and what ranks get from the real one.

mod common;
mod launch;

use std::fs;

use common::{Install, lines};
use launch::{ONE_RANK, reporting, with_mock};

/// The PML, three variables and the component path, as each rank on another host sees them.
fn on_remote_host(install: &Install, variables: &[(&str, &str)], args: &str) -> Vec<String> {
    let report =
        "$OMPI_MCA_pml $RUCX_STATS $UCX_TLS ${MINE-unset} $OMPI_MCA_mca_base_component_path";
    let own = [
        ("OMPI_MCA_pml", "ob1"),
        ("RUCX_STATS", "1"),
        ("UCX_TLS", "sm"),
        ("MINE", "mine"),
    ];
    lines(&mut reporting(
        install,
        report,
        &[&own, variables].concat(),
        args,
    ))
}

#[test]
fn arguments_pass_through_unchanged() {
    let install = Install::named("prefix");
    let args = "-n 2 --tag-output ./a --help --mca pml ob1  -- -x : -n 1 -- ./b --version";
    let given = lines(&mut with_mock(&install, &[], args));
    let path = install.default_path();
    assert_eq!(
        given[..6],
        [
            "--mca",
            "pml",
            "rucx",
            "--mca",
            "mca_base_component_path",
            &path
        ]
    );
    assert_eq!(given[6..].join(" "), args);
}

#[test]
fn help_after_the_program_name_is_the_programs() {
    let given = lines(&mut with_mock(
        &Install::named("prefix"),
        &[],
        "./a --help -h",
    ));
    assert_eq!(given[6..], ["./a", "--help", "-h"]);
}

#[test]
fn the_users_own_settings_are_not_given_twice() {
    let install = Install::named("prefix");
    let args = "-np 2 -mca pml rucx --gmca mca_base_component_path SYSTEM_DEFAULT ./a";
    let given = lines(&mut with_mock(&install, &[], args));
    assert_eq!(
        given.join(" "),
        args.replace("SYSTEM_DEFAULT", &install.default_path())
    );
}

#[test]
fn another_pml_on_the_command_line_stands_with_a_notice() {
    let output = with_mock(&Install::named("prefix"), &[], "--mca pml ob1 ./a")
        .output()
        .unwrap();
    let given = String::from_utf8(output.stdout).unwrap();
    assert!(
        given.contains("pml\nob1\n") && !given.contains("pml\nrucx\n"),
        "{given}"
    );
    assert!(
        String::from_utf8(output.stderr)
            .unwrap()
            .contains("--mca pml ob1")
    );
}

#[test]
fn the_exit_status_is_mpiruns() {
    let install = Install::named("prefix");
    let mut command = with_mock(&install, &[("MOCK_STATUS", "42")], "./a");
    assert_eq!(command.output().unwrap().status.code(), Some(42));
}

#[test]
fn settings_reach_every_program_on_another_host() {
    let install = Install::named("with space");
    let seen = on_remote_host(&install, &[], &format!("{ONE_RANK} : {ONE_RANK}"));
    assert_eq!(
        seen,
        vec![format!("rucx 1 sm unset {}", install.default_path()); 2]
    );
}

#[test]
fn forwarding_joins_the_users_own_in_either_form() {
    let install = Install::named("prefix");
    let expected = [format!("rucx 1 tcp mine {}", install.default_path())];
    for options in [
        "-x MINE -x UCX_TLS=tcp",
        "--mca mca_base_env_list MINE;UCX_TLS=tcp",
    ] {
        assert_eq!(
            on_remote_host(&install, &[], &format!("{options} {ONE_RANK}")),
            expected
        );
    }
    let list = [
        ("OMPI_MCA_mca_base_env_list", "MINE+UCX_TLS=tcp"),
        ("OMPI_MCA_mca_base_env_list_delimiter", "+"),
    ];
    assert_eq!(on_remote_host(&install, &list, ONE_RANK), expected);
}

#[test]
fn settings_reach_the_programs_of_an_application_file() {
    let install = Install::named("prefix");
    fs::write(
        install.home.path().join("job"),
        format!("{ONE_RANK}\n{ONE_RANK}\n"),
    )
    .unwrap();
    let seen = on_remote_host(&install, &[], "--app job");
    assert_eq!(
        seen,
        vec![format!("rucx 1 sm unset {}", install.default_path()); 2]
    );
}

#[test]
fn a_tilde_in_the_reports_directory_is_the_home_directory() {
    let install = Install::named("prefix");
    for (args, made) in [
        ("--report=~/a -n 2 ./p", "a"),
        ("-n 2 --report=~/b ./p", "b"),
        ("-n 2 --report ~/c ./p", "c"),
    ] {
        lines(with_mock(&install, &[], args).current_dir(&install.components));
        assert!(install.home.path().join(made).is_dir(), "{args}");
    }
}

#[test]
fn a_report_without_its_directory_is_refused() {
    let install = Install::named("prefix");
    for args in [
        "--report -n 2 ./p",
        "--oversubscribe --report -n 2 ./p",
        "-n 2 --report --tag-output --report r ./p",
        "-n 2 --report= ./p",
        "-n 2 --report p",
        "-n 2 --report",
    ] {
        let output = with_mock(&install, &[], args).output().unwrap();
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(
            complaint.contains("a directory must follow"),
            "{args}: {output:?}"
        );
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
    }
    assert_eq!(fs::read_dir(install.home.path()).unwrap().count(), 1);
}
