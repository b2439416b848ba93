//! The version and the commit of this build. It changes with every commit, so the engine must not depend on it.

/// As in `0.1.0 (commit 9e5a28b)`, `0.1.0 (commit 9e5a28b, modified)` or `0.1.0 (commit unknown)`.
pub const TEXT: &str = env!("TEXT");

/// The first seven digits, unless the sources came from neither a checkout nor an archive of one.
pub const COMMIT: Option<&str> = match env!("COMMIT") {
    commit if commit.is_empty() => None,
    commit => Some(commit),
};

/// Whether the sources differed from that commit's.
pub const IS_MODIFIED: bool = !env!("MODIFIED").is_empty();
