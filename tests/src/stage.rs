//! The installation under test, which `make stage` puts in `target/stage`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

const EXPORTED: [&str; 1] = ["OMPI_MCA_opal_mca_base_component_path"];

pub(crate) fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The staged `rucx` command.
pub fn rucx() -> PathBuf {
    let command = workspace().join("target/stage/bin/rucx");
    assert!(
        command.exists(),
        "{} is missing: run `make stage` first, or `make test`",
        command.display()
    );
    command
}

/// The variables that `eval "$(rucx env)"` exports, with their values.
pub fn exports() -> impl Iterator<Item = (&'static str, &'static str)> {
    static LISTING: LazyLock<String> = LazyLock::new(|| {
        let script = format!(
            r#"unset {}; exports=$("$0" env) && eval "$exports" && env"#,
            EXPORTED.join(" ")
        );
        let output = Command::new("sh")
            .args(["-c", &script])
            .arg(rucx())
            .output()
            .expect("cannot run sh");
        assert!(output.status.success(), "`rucx env` failed: {output:?}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    });
    let variables = LISTING.lines().filter_map(|line| line.split_once('='));
    variables.filter(|(name, _)| EXPORTED.contains(name))
}
