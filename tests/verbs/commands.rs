//! What `rucx info` and `rucx doctor` say of verbs ports.

use std::process::Command;

use rucx_tests::stage;

/// Without Open MPI, the commands look at the engine alone and start no job.
fn printed(script: &str) -> String {
    let mut shell = Command::new("/bin/sh");
    shell.env_clear().env("PATH", "/nonexistent");
    let output = shell.args(["-c", script]).arg(stage::rucx()).output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

in_the_vm! {
    fn info_lists_the_chosen_port_and_the_size_for_rdma() {
        let text = printed(r#"UCX_NET_DEVICES=rxe1:1 "$0" info"#);
        let verbs = text.split("\n\n").find(|part| part.starts_with("link verbs")).unwrap();
        for piece in ["rdma", "rxe1:1 ", "(roce)", "single-copy   from 131072 bytes"] {
            assert!(verbs.contains(piece) && !verbs.contains("rxe0"), "{text}");
        }
    }

    fn doctor_warns_of_a_low_limit_and_of_a_port_that_cannot_be_used() {
        let text = printed(r#"ulimit -l 64; "$0" doctor"#);
        assert!(text.contains("verbs on rxe0:1"), "{text}");
        assert!(text.contains("warning  locked memory: `ulimit -l` allows 64 KiB"), "{text}");
        let text = printed(r#"RUCX_VERBS_GID_INDEX=200 "$0" doctor"#);
        assert!(text.contains("will not use: port rxe0:1 has no GID"), "{text}");
    }
}
