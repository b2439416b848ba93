//! The installation under test, which `make stage` puts in `target/stage`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

const COMPONENT_PATH: &str = "OMPI_MCA_mca_base_component_path";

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

/// The variable that `eval "$(rucx env)"` exports, and its value.
pub fn component_path() -> (&'static str, &'static str) {
    static VALUE: LazyLock<String> = LazyLock::new(|| {
        let script = format!(r#"eval "$("$0" env)" && printenv {COMPONENT_PATH}"#);
        let output = Command::new("sh")
            .args(["-c", &script])
            .arg(rucx())
            .env_remove(COMPONENT_PATH)
            .output()
            .expect("cannot run sh");
        assert!(output.status.success(), "`rucx env` failed: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim_end().into()
    });
    (COMPONENT_PATH, &VALUE)
}
