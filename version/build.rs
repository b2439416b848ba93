//! Asks `scripts/version` which sources these are.

use std::path::Path;
use std::process::{Command, Stdio};

fn ask(question: &str) -> String {
    let mut script = Command::new("../scripts/version");
    let output = script.arg(question).stderr(Stdio::inherit()).output();
    let output = output.expect("cannot run scripts/version");
    assert!(output.status.success(), "scripts/version failed");
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

fn main() {
    // `scripts/cargo` sets it, and so notices a modification too. A plain cargo notices only a commit.
    println!("cargo::rerun-if-env-changed=SOURCE_REVISION");
    let log = ask("log");
    if Path::new(&log).exists() {
        println!("cargo::rerun-if-changed={log}");
    }
    for question in ["text", "commit", "modified"] {
        let name = question.to_uppercase();
        println!("cargo::rustc-env={name}={}", ask(question));
    }
}
