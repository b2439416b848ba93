//! `scripts/version`, in a repository of its own. `make test-recipes` has rpm compare the versions.

use crate::user::User;

/// Has `git` commit at a fixed time.
const REPOSITORY: &str = r#"
    export GIT_COMMITTER_DATE='2027-01-02T03:04:05+0100' GIT_COMMITTER_NAME=a GIT_COMMITTER_EMAIL=a@example.invalid
    export GIT_AUTHOR_DATE=$GIT_COMMITTER_DATE GIT_AUTHOR_NAME=a GIT_AUTHOR_EMAIL=a@example.invalid
    mkdir -p tree/scripts/lib tree/version; cd tree
    for file in scripts/version scripts/lib/common.sh; do cp "$WORKSPACE/$file" $file; done
    echo '$Format:%H %ct$' >version/origin
    cp "$WORKSPACE/.gitattributes" .
    echo 'version = "1.2.3"' >Cargo.toml
    commit() { git init -q -b main; git add .; git commit -qm a; git rev-parse --short=7 HEAD; }
"#;

fn printed(line: &str) -> Vec<String> {
    let workspace = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
    let text = User::new().runs(&format!("WORKSPACE='{workspace}'\n{REPOSITORY}{line}"));
    text.lines().map(String::from).collect()
}

#[test]
fn a_checkout_gives_its_commit_and_says_if_it_is_modified() {
    let both = "scripts/version text; scripts/version package";
    let lines = printed(&format!(
        "{both}; commit; {both}; echo >>Cargo.toml; {both}"
    ));
    let commit = &lines[2];
    let expected = format!(
        "1.2.3 (commit unknown)|1.2.3|{commit}|1.2.3 (commit {commit})|1.2.3+git20270102.020405.{commit}|\
         1.2.3 (commit {commit}, modified)|1.2.3+git20270102.020405.{commit}+modified"
    );
    assert_eq!(lines.join("|"), expected);
}

#[test]
fn an_archive_knows_its_commit_also_inside_another_checkout() {
    let lines = printed(
        "commit; git archive --prefix=copy/ HEAD | tar x; git commit -q --allow-empty -m later
        cd copy; sha256sum Cargo.toml >version/checksums; scripts/version text
        echo >>Cargo.toml; scripts/version text",
    );
    let commit = &lines[0];
    let expected = [
        format!("1.2.3 (commit {commit})"),
        format!("1.2.3 (commit {commit}, modified)"),
    ];
    assert_eq!(lines[1..], expected);
}

#[test]
fn the_command_shows_the_commit_beside_the_version() {
    let user = User::new();
    let facts: serde_json::Value = serde_json::from_str(&user.runs("rucx info --json")).unwrap();
    let release = env!("CARGO_PKG_VERSION");
    assert_eq!(facts["version"], release);
    let commit = facts["commit"].as_str().unwrap_or("unknown");
    let modified = if facts["modified"].as_bool().unwrap() {
        ", modified"
    } else {
        ""
    };
    assert_eq!(
        user.runs("rucx --version"),
        format!("rucx {release} (commit {commit}{modified})\n")
    );
}
