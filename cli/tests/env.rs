//! `rucx env`, and how the command finds Open MPI and its own components.

mod common;

use std::fs;
use std::os::unix::fs::symlink;

use common::{Install, MOCKS, lines};

const PATH_VARIABLE: &str = "OMPI_MCA_opal_mca_base_component_path";
const USERS_VARIABLE: &str = "OMPI_MCA_mca_base_component_path";

/// The component path in a shell that has evaluated `rucx env`, which a second time must not change.
fn exported_path(install: &Install, variables: &[(&str, &str)]) -> String {
    let script = format!(r#"for _ in 1 2; do eval "$("$0" env)"; printenv {PATH_VARIABLE}; done"#);
    let mut paths = lines(
        install
            .command(variables, "sh")
            .args(["-c", &script])
            .arg(&install.rucx),
    );
    assert_eq!(paths[0], paths[1]);
    paths.swap_remove(0)
}

fn failure(install: &Install, variables: &[(&str, &str)]) -> String {
    let output = install
        .command(variables, &install.rucx)
        .arg("env")
        .output()
        .unwrap();
    assert!(
        output.status.code() == Some(1) && output.stdout.is_empty(),
        "{output:?}"
    );
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn only_the_component_path_is_exported() {
    let install = Install::named("prefix");
    let expected = format!("export {PATH_VARIABLE}='{}'", install.default_path());
    assert_eq!(
        lines(install.command(&[], &install.rucx).arg("env")),
        [expected]
    );
}

#[test]
fn the_shell_reads_an_awkward_prefix_back_unchanged() {
    let install = Install::named(r#"it's a "$HOME" `pwd` \ *"#);
    assert_eq!(exported_path(&install, &[]), install.default_path());
}

#[test]
fn a_path_from_the_environment_is_kept_with_the_default_directories() {
    let install = Install::named("prefix");
    let expected = format!(
        "{}:/site/a:/site/b:SYSTEM_DEFAULT:USER_DEFAULT",
        install.components
    );
    assert_eq!(
        exported_path(&install, &[(USERS_VARIABLE, "/site/a::/site/b")]),
        expected
    );
}

#[test]
fn a_path_from_a_parameter_file_is_kept() {
    let install = Install::named("prefix");
    let settings = install.home.path().join(".openmpi");
    fs::create_dir(&settings).unwrap();
    let setting = "mca_base_component_path = SYSTEM_DEFAULT:/site/a\n";
    fs::write(settings.join("mca-params.conf"), setting).unwrap();
    let expected = format!("SYSTEM_DEFAULT:{}:/site/a:USER_DEFAULT", install.components);
    assert_eq!(exported_path(&install, &[]), expected);
}

#[test]
fn a_symlink_to_the_command_finds_the_components() {
    let mut install = Install::named("prefix");
    let link = install.home.path().join("link");
    symlink(&install.rucx, &link).unwrap();
    install.rucx = link;
    assert_eq!(exported_path(&install, &[]), install.default_path());
}

#[test]
fn a_missing_open_mpi_is_reported() {
    let install = Install::named("prefix");
    let message = failure(&install, &[("PATH", install.home.path().to_str().unwrap())]);
    assert!(message.contains("mpirun is not on PATH"), "{message}");
}

#[test]
fn another_mpi_is_named() {
    let variables = [("PATH", MOCKS), ("MOCK_VERSION", "HYDRA build details:")];
    let message = failure(&Install::named("prefix"), &variables);
    assert!(
        message.contains("not Open MPI's") && message.contains("HYDRA"),
        "{message}"
    );
}

#[test]
fn another_series_is_reported_with_the_installed_ones() {
    let variables = [("PATH", MOCKS), ("MOCK_VERSION", "mpirun (Open MPI) 5.0.7")];
    let message = failure(&Install::named("prefix"), &variables);
    assert!(
        message.contains("for Open MPI 5.0") && message.contains("openmpi-4.1"),
        "{message}"
    );
}

#[test]
fn an_unsupported_series_is_named() {
    let variables = [
        ("PATH", MOCKS),
        ("MOCK_VERSION", "mpirun (Open MPI) 4.10.1"),
    ];
    let message = failure(&Install::named("prefix"), &variables);
    assert!(
        message.contains("supports Open MPI 4.1 and 5.0") && message.contains("4.10.1"),
        "{message}"
    );
}

#[test]
fn a_prefix_that_open_mpi_cannot_search_is_refused() {
    let message = failure(&Install::named("a:b"), &[]);
    assert!(message.contains("colon"), "{message}");
}

#[test]
fn a_missing_wrapper_is_named() {
    let install = Install::named("prefix");
    let mut command = install.command(&[], &install.rucx);
    let output = command.args(["env", "--preload"]).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.stdout.is_empty() && message.contains("librucx_preload.so is missing"),
        "{output:?}"
    );
}

#[test]
fn unset_restores_the_environment() {
    let script = r#"env | sort >before; eval "$("$0" env --preload)"; env | sort >during
        eval "$(PATH=/nowhere "$0" env --unset)"; env | sort | cmp before - && ! cmp -s before during"#;
    let library = "librucx_preload.so";
    for (prefix, variables) in [
        ("prefix", &[][..]),
        ("my prefix", &[(USERS_VARIABLE, "/site/a")]),
        (
            "prefix",
            &[
                ("LD_PRELOAD", "libm.so.6"),
                (PATH_VARIABLE, "SYSTEM_DEFAULT:/site/a:USER_DEFAULT"),
            ],
        ),
    ] {
        let install = Install::named(prefix);
        let mut build = install.command(&[], "gcc");
        build.args(["-shared", "-x", "c", "/dev/null", "-o"]);
        lines(build.arg(format!("{}/{library}", install.components)));
        let mut shell = install.command(variables, "sh");
        lines(shell.args(["-c", script]).arg(&install.rucx));
    }
}

#[test]
fn unset_leaves_another_installation_alone() {
    let install = Install::named("prefix");
    let other = [(PATH_VARIABLE, "SYSTEM_DEFAULT:/opt/lib/rucx/openmpi-4.1")];
    let printed = lines(
        install
            .command(&other, &install.rucx)
            .args(["env", "--unset"]),
    );
    assert_eq!(printed, [""; 0]);
}

#[test]
fn a_prefix_that_would_not_stay_text_is_refused() {
    for (prefix, option, cause) in [
        ("a\nb", "--shell=csh", "line break"),
        ("a\nb", "--module", "line break"),
        ("a\"b", "--module", "quotation mark"),
    ] {
        let install = Install::named(prefix);
        let output = install
            .command(&[], &install.rucx)
            .args(["env", option])
            .output()
            .unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.stdout.is_empty() && message.contains(cause),
            "{output:?}"
        );
    }
}

#[test]
fn a_module_has_a_help_text() {
    let install = Install::named("prefix");
    let file = lines(
        install
            .command(&[], &install.rucx)
            .args(["env", "--module"]),
    )
    .join("\n");
    let help = file.split_once("proc ModulesHelp {} {");
    assert!(
        help.is_some_and(|(_, text)| text.contains("rucx run")),
        "{file}"
    );
}

#[test]
fn a_module_takes_nothing_from_the_user_who_makes_it() {
    let install = Install::named("prefix");
    let settings = install.home.path().join(".openmpi");
    fs::create_dir(&settings).unwrap();
    fs::write(
        settings.join("mca-params.conf"),
        "mca_base_component_path = SYSTEM_DEFAULT:/mine/a\n",
    )
    .unwrap();
    let variables = [(USERS_VARIABLE, "/mine/b"), (PATH_VARIABLE, "/mine/c")];
    let file = lines(
        install
            .command(&variables, &install.rucx)
            .args(["env", "--module"]),
    )
    .join("\n");
    assert!(
        file.contains(&install.default_path()) && !file.contains("/mine"),
        "{file}"
    );
}

#[test]
fn a_parameter_file_that_breaks_mpirun_is_named_as_the_cause() {
    let install = Install::named("prefix");
    let settings = install.home.path().join(".openmpi");
    fs::create_dir(&settings).unwrap();
    let setting = "mca_base_component_path = \"SYSTEM_DEFAULT:/site/a\"\n";
    fs::write(settings.join("mca-params.conf"), setting).unwrap();
    let message = failure(&install, &[]);
    assert!(message.contains("in a parameter file"), "{message}");
}
