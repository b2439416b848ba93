//! What `rucx run` makes of a command line that was written for ucx.

mod common;
mod launch;

use std::fs;
use std::os::unix::fs::symlink;

use common::{Install, MOCKS, lines};
use launch::{ONE_RANK, reporting, with_mock};

fn install() -> Install {
    let install = Install::named("prefix");
    fs::write(format!("{}/librucx_preload.so", install.components), "").unwrap();
    install
}

/// The mock launcher's arguments without those for rucx's files, and what the user was told.
fn translated(install: &Install, variables: &[(&str, &str)], args: &str) -> (String, String) {
    let output = with_mock(install, variables, args).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let given = String::from_utf8(output.stdout).unwrap().replace('\n', " ");
    let path = format!("--mca mca_base_component_path {} ", install.default_path());
    let preload = format!("-x LD_PRELOAD={}/librucx_preload.so ", install.components);
    let given = given.replace(&path, "").replace(&preload, "");
    (
        given.trim_end().into(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[track_caller]
fn assert_quietly(install: &Install, args: &str, expected: &str) {
    let found = translated(install, &[], args);
    assert_eq!(found, (expected.into(), String::new()), "{args}");
}

#[test]
fn ucx_gives_way_in_every_option() {
    let install = install();
    for option in ["--mca", "-mca", "--gmca", "--omca"] {
        for choice in ["ucx", "ucx,ob1", "^ucx", "^cm"] {
            let [args, expected] = [choice, "rucx"].map(|pml| format!("{option} pml {pml} ./a"));
            assert_quietly(&install, &args, &expected);
        }
    }
}

#[test]
fn ucx_gives_way_in_every_assignment() {
    let install = install();
    for args in [
        "-x OMPI_MCA_pml=ucx ./a",
        "--set-env OMPI_MCA_pml=ucx ./a",
        "--mca mca_base_env_list A=ucx;OMPI_MCA_pml=ucx;B ./a",
        "--mca mca_base_env_list_delimiter + --mca mca_base_env_list A+OMPI_MCA_pml=ucx ./a",
        "/usr/bin/env A=1 OMPI_MCA_pml=ucx ./a",
        "-n 1 ./a : -x OMPI_MCA_pml=ucx -n 1 ./b",
    ] {
        let expected = format!("--mca pml rucx {}", args.replace("pml=ucx", "pml=rucx"));
        assert_quietly(&install, args, &expected);
    }
}

#[test]
fn the_programs_arguments_are_not_translated() {
    let args = "./a --mca pml ucx -x OMPI_MCA_pml=ucx --mca pml_ucx_verbose 1";
    assert_quietly(&install(), args, &format!("--mca pml rucx {args}"));
}

#[test]
fn a_job_that_names_an_spml_is_openshmem_and_gets_the_companions() {
    let install = install();
    assert_quietly(
        &install,
        "--mca spml ucx --mca atomic ucx --mca sshmem ^sysv ./a",
        "oshrun --mca pml rucx --mca spml rucx --mca atomic rucx --mca sshmem rucx ./a",
    );
    let (given, notices) = translated(&install, &[], "--shmem --mca sshmem mmap ./a");
    assert!(given.ends_with("--mca sshmem rucx ./a"), "{given}");
    assert!(
        notices.contains("`--mca sshmem mmap` is ignored"),
        "{notices}"
    );
}

#[test]
fn the_launcher_may_lead_the_line() {
    let install = install();
    let mpi = "--mca pml rucx -n 2 ./a";
    assert_quietly(&install, "mpirun -n 2 ./a", mpi);
    let shmem = format!("oshrun --mca spml rucx {mpi}");
    assert_quietly(&install, "oshrun -n 2 ./a", &shmem);

    let elsewhere = install.home.path().join("mpiexec.openmpi");
    symlink(format!("{MOCKS}/mpirun"), elsewhere).unwrap();
    let no_mpi = [("PATH", "/nonexistent")];
    let (given, _) = translated(&install, &no_mpi, "./mpiexec.openmpi -n 2 ./a");
    assert_eq!(given, mpi);
}

#[test]
fn a_launcher_that_cannot_be_used_is_named() {
    let install = install();
    for (args, reason) in [
        ("srun -n 2 ./a", "cannot wrap srun"),
        ("/no/such/mpirun ./a", "cannot run /no/such/mpirun"),
    ] {
        let output = with_mock(&install, &[], args).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && message.contains(reason),
            "{output:?}"
        );
    }
}

#[test]
fn verbosity_carries_over_unless_ours_is_set() {
    let install = install();
    for (variables, args, expected) in [
        (&[][..], "--mca pml_ucx_verbose 100 ./a", Some("2")),
        (&[], "-x OMPI_MCA_spml_ucx_verbose=1 ./a", Some("1")),
        (
            &[("OMPI_MCA_opal_common_ucx_verbose", "1")],
            "./a",
            Some("1"),
        ),
        (
            &[("RUCX_VERBOSE", "0")],
            "--mca pml_ucx_verbose 1 ./a",
            None,
        ),
    ] {
        let (given, notices) = translated(&install, variables, args);
        let level = given.split_once("pml_rucx_verbose ");
        assert_eq!(level.map(|(_, rest)| &rest[..1]), expected, "{given}");
        assert_eq!(notices, "");
    }
}

#[test]
fn what_has_no_equivalent_is_named_once_and_stays() {
    let args = "--mca pml_ucx_tls any --mca opal_common_ucx_devices any --mca osc_ucx_no_locks 1 \
                -x UCX_ZCOPY_THRESH=1 -x UCX_TLS=sm -x OMPI_MCA_pml_ucx_num_disconnect=4 ./a";
    let inherited = [
        ("OMPI_MCA_pml_ucx_num_disconnect", "4"),
        ("OMPI_MCA_spml_ucx_async_progress", "1"),
        ("UCX_LOG_LEVEL", "info"),
    ];
    let (given, notices) = translated(&install(), &inherited, args);
    assert_eq!(given, format!("--mca pml rucx {args}"));
    let named = notices.lines().map(|line| {
        let rest = line.strip_prefix("rucx: no equivalent of ").unwrap();
        rest.split(':').next().unwrap()
    });
    assert_eq!(
        named.collect::<Vec<_>>(),
        [
            "UCX_ZCOPY_THRESH, osc_ucx_no_locks, pml_ucx_num_disconnect",
            "spml_ucx_async_progress",
            "opal_common_ucx_devices, pml_ucx_tls",
        ]
    );
}

#[test]
fn ucx_windows_give_way_in_every_form() {
    let install = install();
    for (choice, ours) in [
        ("ucx", "rucx"),
        ("sm,ucx", "rucx,sm"),
        ("ucx,rucx", "rucx"),
        ("^rdma", "^rdma"),
        ("^ucx,pt2pt", "^ucx,pt2pt"),
    ] {
        for form in ["--mca osc ", "-x OMPI_MCA_osc=", "env OMPI_MCA_osc="] {
            let expected = format!("--mca pml rucx {form}{ours} ./a");
            assert_quietly(&install, &format!("{form}{choice} ./a"), &expected);
        }
    }
    let found = translated(&install, &[("OMPI_MCA_osc", "ucx")], "./a");
    let expected = "--mca osc rucx --mca pml rucx ./a";
    assert_eq!(found, (expected.into(), String::new()));
}

#[test]
fn a_wish_for_other_windows_stands() {
    let install = install();
    let inherited = [("OMPI_MCA_osc", "ucx")];
    for choice in ["pt2pt", "sm,rdma", "^rucx"] {
        let args = format!("-x OMPI_MCA_osc={choice} ./a");
        let (given, _) = translated(&install, &inherited, &args);
        assert_eq!(given, format!("--mca pml rucx {args}"));
        let (given, _) = translated(&install, &[("OMPI_MCA_osc", choice)], "./a");
        assert_eq!(given, "--mca pml rucx ./a");
    }
    let beside_ob1 = "--mca pml ob1 --mca osc ucx ./a";
    assert_eq!(translated(&install, &inherited, beside_ob1).0, beside_ob1);
}

#[test]
fn a_file_that_the_line_names_keeps_its_choice_of_windows() {
    let install = install();
    let inherited = [("OMPI_MCA_osc", "ucx")];
    for (option, text, is_set) in [
        ("--tune", "--mca osc pt2pt", false),
        ("--app", "--mca osc pt2pt -n 1 ./a", false),
        ("--mca mca_base_param_files", "osc=pt2pt", false),
        ("--tune", "--mca osc_base_verbose 1 # osc", true),
    ] {
        fs::write(install.home.path().join("file"), text).unwrap();
        let (given, _) = translated(&install, &inherited, &format!("{option} file ./a"));
        assert_eq!(given.contains("--mca osc rucx"), is_set, "{given}");
    }
}

#[test]
fn ranks_on_another_host_lose_ucx_windows_and_keep_the_sites_exclusions() {
    let install = install();
    let directory = install.home.path().join(".openmpi");
    fs::create_dir(&directory).unwrap();
    for (configured, given) in [("ucx", "rucx"), ("^ucx,pt2pt", "unset"), ("rdma", "unset")] {
        let text = format!("osc = {configured}\n");
        fs::write(directory.join("mca-params.conf"), text).unwrap();
        let mut job = reporting(&install, "${OMPI_MCA_osc-unset}", &[], ONE_RANK);
        assert_eq!(lines(&mut job), [given], "{configured}");
    }
}

#[test]
fn ucx_in_an_application_file_is_reported() {
    let install = install();
    let job = "--mca pml ucx --mca osc ucx --mca pml_ucx_priority 9 -n 1 ./a\r\n";
    fs::write(install.home.path().join("job"), job).unwrap();
    let (_, notices) = translated(&install, &[], "--app job");
    assert!(
        notices.contains("application file sets pml to ucx")
            && notices.contains("application file sets osc to ucx")
            && notices.contains("pml_ucx_priority"),
        "{notices}"
    );
}

#[test]
fn ranks_on_another_host_get_rucx_whatever_the_environment_says() {
    let install = install();
    let frameworks = ["pml", "spml", "atomic", "sshmem"].map(|name| format!("OMPI_MCA_{name}"));
    let variables = frameworks.each_ref().map(|name| (name.as_str(), "ucx"));
    let report = format!("${}", frameworks.join(" $"));
    let args = format!("oshrun -x OMPI_MCA_pml -x OMPI_MCA_atomic {ONE_RANK}");
    let mut job = reporting(&install, &report, &variables, &args);
    // The ranks would complain of an empty file for a wrapper.
    let wrapper = format!("{}/librucx_preload.so", install.components);
    let mut compiler = install.command(&[], "gcc");
    lines(compiler.args(["-shared", "-x", "c", "/dev/null", "-o", &wrapper]));
    assert_eq!(lines(&mut job), ["rucx rucx rucx rucx"]);
}
