//! How the command recognises an OpenSHMEM job, and what it gives to that job's ranks.

mod common;
mod launch;

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use common::{Install, MOCKS, lines};
use launch::{ONE_RANK, reporting, with_mock};

/// Runs a shell script in the installation's home directory.
fn shell(install: &Install, script: &str) -> Vec<String> {
    let variables = [
        ("RUCX", install.rucx.to_str().unwrap()),
        ("OURS", &install.components),
    ];
    lines(install.command(&variables, "sh").args(["-ec", script]))
}

/// An installation with an empty library for a wrapper, and another, `./mine.so`, as the user's.
fn with_wrapper(prefix: &str) -> Install {
    let install = Install::named(prefix);
    shell(
        &install,
        r#"gcc -shared -x c /dev/null -o mine.so; cp mine.so "$OURS/librucx_preload.so""#,
    );
    install
}

fn wrapper(install: &Install) -> String {
    format!("{}/librucx_preload.so", install.components)
}

/// An installation with the programs `sub/pe` (OpenSHMEM) and `rank` (MPI) in its home directory.
fn with_programs() -> Install {
    let install = with_wrapper("prefix");
    shell(
        &install,
        "mkdir sub
        echo 'void shmem_init(void); int main(void) { shmem_init(); }' | oshcc -x c - -o sub/pe
        echo 'int MPI_Finalize(void); int main(void) { MPI_Finalize(); }' | mpicc -x c - -o rank",
    );
    install
}

fn starts_oshrun(mut command: Command) -> bool {
    lines(&mut command)[0] == "oshrun"
}

#[track_caller]
fn assert_openshmem(install: &Install, expected: bool, jobs: &[&str]) {
    for job in jobs {
        assert_eq!(
            starts_oshrun(with_mock(install, &[], job)),
            expected,
            "{job}"
        );
    }
}

#[test]
fn the_program_is_found_where_mpirun_looks() {
    let install = with_programs();
    fs::write(
        install.home.path().join("job"),
        "-n 1 rank\n-n 1 sub/pe # last\n",
    )
    .unwrap();
    let jobs = [
        "-n 2 sub/pe",
        "-wdir sub pe",
        "--wd sub ./pe",
        "--path /nowhere:sub pe",
        "-x PATH=sub pe",
        "-n 1 ./rank : -n 1 sub/pe",
        "--app job",
    ];
    assert_openshmem(&install, true, &jobs);
    assert_openshmem(&install, false, &["pe"]);
    let path = format!("{MOCKS}:{}/sub", install.home.path().display());
    assert!(starts_oshrun(with_mock(&install, &[("PATH", &path)], "pe")));
}

#[test]
fn the_program_is_found_behind_a_wrapper() {
    let jobs = [
        "/usr/bin/env A=1 sub/pe",
        "valgrind -q --tool=none sub/pe",
        "taskset -c 0 nice -n 5 sub/pe rank",
        "gdb -batch -ex run --args sub/pe",
        "/bin/sh -c true;sub/pe>log",
    ];
    assert_openshmem(&with_programs(), true, &jobs);
}

#[test]
fn an_mpi_program_gets_nothing_of_openshmem() {
    let install = with_programs();
    let variables = [("SHMEM_SYMMETRIC_HEAP_SIZE", "1G")];
    let given = lines(&mut with_mock(
        &install,
        &variables,
        "./rank sub/pe --shmem",
    ));
    assert_eq!(given[6..], ["./rank", "sub/pe", "--shmem"]);
}

#[test]
fn the_need_is_followed_through_libraries() {
    let install = with_wrapper("prefix");
    shell(
        &install,
        r#"mkdir -p tree/lib/inner
        cd tree
        c() { text=$1; shift; echo "$text" | "$@"; }
        c 'void shmem_init(void); void b(void) { shmem_init(); }' oshcc -shared -fPIC -x c - -o lib/inner/libb.so
        c 'void b(void); void a(void) { b(); }' gcc -shared -fPIC -x c - -o lib/liba.so -Llib/inner -lb '-Wl,-rpath,${ORIGIN}/inner'
        main='void a(void); int main(void) { a(); }'
        c "$main" gcc -x c - -o runpath -Llib -la '-Wl,-rpath,$ORIGIN/lib,--enable-new-dtags'
        c "$main" gcc -x c - -o rpath -Llib -la '-Wl,-rpath,$ORIGIN/lib,--disable-new-dtags' -no-pie
        c "$main" gcc -x c - -o bare -Llib -la
        ln -s tree/runpath ../link"#,
    );
    let jobs = [
        "tree/runpath",
        "tree/rpath",
        "link",
        "-x LD_LIBRARY_PATH=tree/lib tree/bare",
        "env LD_LIBRARY_PATH=tree/lib tree/bare",
    ];
    assert_openshmem(&install, true, &jobs);
    assert_openshmem(&install, false, &["tree/bare"]);
    let variables = [("LD_LIBRARY_PATH", "tree/lib")];
    assert!(starts_oshrun(with_mock(&install, &variables, "tree/bare")));
}

#[test]
fn other_files_are_not_openshmem_and_are_not_run() {
    let install = with_programs();
    shell(
        &install,
        r"printf '#!/bin/sh\n: >ran; sub/pe\n' >script
        for size in 0 20 64 2000; do head -c $size sub/pe >cut$size; done
        mkfifo fifo
        ln -s loop loop
        chmod +x script cut* fifo",
    );
    let jobs = [
        "script",
        "cut0",
        "cut20",
        "cut64",
        "cut2000",
        "fifo",
        "loop",
        "sub",
        "./missing",
        "-n",
    ];
    assert_openshmem(&install, false, &jobs);
    assert!(!install.home.path().join("ran").exists());
}

#[test]
fn the_flag_may_stand_anywhere_among_the_options() {
    let install = with_wrapper("prefix");
    let expected = format!(
        "oshrun --mca spml rucx --mca pml rucx --mca mca_base_component_path {} -n 2 -x LD_PRELOAD={} ./a",
        install.default_path(),
        wrapper(&install)
    );
    for args in ["--shmem -n 2 ./a", "-n 2 --shmem ./a"] {
        assert_eq!(
            lines(&mut with_mock(&install, &[], args)).join(" "),
            expected
        );
    }
}

#[test]
fn another_spml_on_the_command_line_stands_with_a_notice() {
    let install = with_wrapper("prefix");
    let output = with_mock(&install, &[], "--shmem --mca spml ikrit ./a")
        .output()
        .unwrap();
    let given = String::from_utf8_lossy(&output.stdout);
    assert!(
        given.contains("spml\nikrit\n") && !given.contains("spml\nrucx\n"),
        "{given}"
    );
    assert!(String::from_utf8_lossy(&output.stderr).contains("--mca spml ikrit"));
}

#[test]
fn a_missing_oshrun_is_reported() {
    let install = with_wrapper("prefix");
    let home = install.home.path();
    symlink(format!("{MOCKS}/mpirun"), home.join("mpirun")).unwrap();
    let variables = [("PATH", home.to_str().unwrap())];
    let output = with_mock(&install, &variables, "--shmem ./a")
        .output()
        .unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success() && message.contains("oshrun is not on PATH"),
        "{output:?}"
    );
}

#[test]
fn settings_reach_every_program_on_another_host() {
    let install = with_wrapper("prefix");
    let report = "$OMPI_MCA_spml $OMPI_MCA_pml $SHMEM_SYMMETRIC_HEAP_SIZE $SMA_DEBUG $LD_PRELOAD";
    let variables = [("SHMEM_SYMMETRIC_HEAP_SIZE", "1G"), ("SMA_DEBUG", "1")];
    fs::write(
        install.home.path().join("job"),
        format!("{ONE_RANK}\n{ONE_RANK}\n"),
    )
    .unwrap();
    for job in [
        &format!("--shmem {ONE_RANK} : {ONE_RANK}"),
        "--shmem --app job",
    ] {
        assert_eq!(
            lines(&mut reporting(&install, report, &variables, job)),
            vec![format!("rucx rucx 1G 1 {}", wrapper(&install)); 2]
        );
    }
}

#[test]
fn the_wrapper_follows_the_users_preload_however_that_is_given() {
    let install = with_wrapper("prefix");
    let check = |variables: &[_], job: &str| {
        let job = format!("--shmem {job}");
        let seen = lines(&mut reporting(&install, "$LD_PRELOAD", variables, &job));
        assert_eq!(seen, [format!("./mine.so:{}", wrapper(&install))], "{job}");
    };
    let inherited = [("LD_PRELOAD", "./mine.so")];
    check(&inherited, ONE_RANK);
    check(&inherited, &format!("-x LD_PRELOAD {ONE_RANK}"));
    check(
        &inherited,
        &format!("--mca mca_base_env_list LD_PRELOAD {ONE_RANK}"),
    );
    check(&[], &format!("-x LD_PRELOAD=./mine.so {ONE_RANK}"));
    check(
        &[],
        &ONE_RANK.replace("sh ", "env A=1 LD_PRELOAD=./mine.so sh "),
    );
    let list = [
        ("OMPI_MCA_mca_base_env_list", "LD_PRELOAD=./mine.so+A=1"),
        ("OMPI_MCA_mca_base_env_list_delimiter", "+"),
    ];
    check(&list, ONE_RANK);
    shell(
        &install,
        "mkdir .openmpi; echo 'mca_base_env_list = LD_PRELOAD=./mine.so' >.openmpi/mca-params.conf",
    );
    check(&[], ONE_RANK);
}

#[test]
fn the_wrapper_is_loaded_from_a_path_with_a_space() {
    let install = with_wrapper("with space");
    let report = r#"$(grep -m 1 -o '/.*librucx_preload.so' /proc/$$/maps) $LD_LIBRARY_PATH"#;
    let expected = [format!(
        "{} /mine:{}",
        wrapper(&install),
        install.components
    )];
    for option in ["-x", "--mca mca_base_env_list"] {
        let job = format!("--shmem {option} LD_LIBRARY_PATH=/mine {ONE_RANK}");
        assert_eq!(lines(&mut reporting(&install, report, &[], &job)), expected);
    }
}

#[test]
fn an_application_file_with_its_own_exports_gets_a_notice() {
    let install = with_wrapper("prefix");
    fs::write(
        install.home.path().join("job"),
        format!("-x LD_PRELOAD {ONE_RANK}\n"),
    )
    .unwrap();
    let output = reporting(&install, "$LD_PRELOAD", &[], "--shmem --app job")
        .output()
        .unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stdout).trim(),
        wrapper(&install)
    );
    assert!(String::from_utf8_lossy(&output.stderr).contains("other hosts get LD_PRELOAD only"));
}

#[test]
fn a_path_that_cannot_be_passed_on_is_refused() {
    for (prefix, reason) in [("a; b", "space and a semicolon"), ("a;b", "delimiter")] {
        let job = "--shmem --mca mca_base_env_list A=1 ./a";
        let output = with_mock(&with_wrapper(prefix), &[], job).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && message.contains(reason),
            "{output:?}"
        );
    }
}

#[test]
fn env_preloads_the_wrapper_once_and_after_the_users() {
    for prefix in ["prefix", "with space"] {
        let install = with_wrapper(prefix);
        let seen = shell(
            &install,
            r#"export LD_PRELOAD=./mine.so
            for _ in 1 2; do eval "$("$RUCX" env --preload)"; echo "$LD_PRELOAD ${LD_LIBRARY_PATH-}"; done
            grep -m 1 -o '/.*librucx_preload.so' /proc/self/maps"#,
        );
        assert!(
            seen[0].starts_with("./mine.so:") && seen[0] == seen[1],
            "{seen:?}"
        );
        assert_eq!(seen[2], wrapper(&install));
    }
}
