//! Writes `docs/parameters.md` from the table, and fails while the page is stale.

use std::{env, fs};

use crate::PARAMS;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/parameters.md");

const INTRODUCTION: &str = "\
<!-- Generated from mca-params/src/table.rs by `UPDATE_DOCS=1 cargo test -p rucx-params`. -->
# Parameters

`ompi_info --param pml rucx --level 9` lists the same parameters. Each takes its value from the first of these that is set:

| Source | Example |
|---|---|
| The MCA variable `pml_rucx_NAME` or its synonym `spml_rucx_NAME`: on the command line, as `OMPI_MCA_pml_rucx_NAME`, or in a parameter file | `--mca pml_rucx_rndv_thresh 64k` |
| `RUCX_NAME` in the environment | `RUCX_RNDV_THRESH=64k` |
| UCX's variable, where the parameter has one | `UCX_RNDV_THRESH=64k` |
| The default | |

`rucx run` forwards `RUCX_*` and these UCX variables to every host. With plain `mpirun`, add `-x NAME` for each.

Keywords and units may be in any letter case. Spaces and quotes around a value, spaces after commas, a CR and a trailing
` # comment` are ignored, and an empty value counts as unset. Size units are powers of 1024: `64k`, `64 KB` and `64KiB`
are the same.

A bad value stops the job with the value and the valid ones. An unknown name, wherever it is set, gets one warning with
the nearest real name.

## Reference

| Name | Default | Meaning | Valid values |
|---|---|---|---|
";

const UCX_INTRODUCTION: &str = "
## UCX's variables

| Variable | Stands in for | Valid values |
|---|---|---|
";

const UCX_NOTES: &str = "
`UCX_TLS` allows a link while it leaves any transport of that kind, so `^posix` keeps shm and `^sm` does not. The self link
always stays. GPU and single-copy transports, and names that end in `:aux`, are accepted and select nothing. A backslash
before a name is accepted. Of `UCX_RNDV_THRESH=intra:X,inter:Y`, `X` applies on every link.
";

fn render() -> String {
    let mut page = String::from(INTRODUCTION);
    for param in PARAMS {
        let (help, valid) = (param.help.trim(), (param.valid)());
        page += &format!(
            "| `{}` | `{}` | {help} | {valid} |\n",
            param.name, param.default
        );
    }
    page += UCX_INTRODUCTION;
    for param in PARAMS {
        if let Some(fallback) = &param.fallback {
            let valid = (fallback.valid)();
            page += &format!("| `{}` | `{}` | {valid} |\n", fallback.variable, param.name);
        }
    }
    page + UCX_NOTES
}

#[test]
fn the_reference_page_matches_the_table() {
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, render()).unwrap();
    }
    assert!(
        fs::read_to_string(PAGE).is_ok_and(|page| page == render()),
        "docs/parameters.md is stale; regenerate it with: UPDATE_DOCS=1 cargo test -p rucx-params"
    );
}
