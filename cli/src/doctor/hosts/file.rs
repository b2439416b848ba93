//! Open MPI's hostfiles, and batch systems' lists of nodes.

use std::fs;
use std::path::PathBuf;

use super::names::Names;

/// These say how many ranks a host takes, and the doctor starts only one there.
const COUNTS: [&str; 3] = ["slots", "count", "cpu"];

pub fn read(path: PathBuf) -> Result<Names, String> {
    let bytes = fs::read(rucx_params::expand_home(path));
    let bytes = bytes.map_err(|cause| format!("cannot read it: {cause}"))?;
    // A comment may be in any encoding.
    parse(&String::from_utf8_lossy(&bytes))
}

fn parse(text: &str) -> Result<Names, String> {
    if text.contains('\0') {
        return Err("it is in UTF-16, or is no text; save it as UTF-8".into());
    }
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let mut names = Vec::new();
    for (line, number) in text.split(['\n', '\r']).zip(1..) {
        names.extend(host_in(line).map_err(|cause| format!("line {number}: {cause}"))?);
    }
    Names::new(names)
}

fn host_in(line: &str) -> Result<Option<String>, String> {
    let comment = ["#", "//"].iter().filter_map(|mark| line.find(mark)).min();
    let line = line[..comment.unwrap_or(line.len())].replace('=', " = ");
    let words = Vec::from_iter(line.split_whitespace());
    let Some((name, settings)) = words.split_first() else {
        return Ok(None);
    };
    let name = super::names::name_in(name)?;
    // A second host, a user or a port that we passed over would make this a check of something else.
    match settings.chunks(3).find(|setting| !is_count(setting)) {
        None => Ok(Some(name)),
        Some(setting) => Err(format!(
            "cannot use {:?}; give one host on each line, with nothing but `slots=N` and `max_slots=N`",
            setting.join(" ").replace(" = ", "=")
        )),
    }
}

/// Open MPI takes `max_slots`, `max-slots`, `slots_max`, `cpu-max` and so on.
fn is_count(setting: &[&str]) -> bool {
    let [key, "=", value] = setting else {
        return false;
    };
    let mut parts = key.split(['_', '-']).filter(|&part| part != "max");
    parts.next().is_some_and(|part| COUNTS.contains(&part))
        && parts.next().is_none()
        && value.parse::<u32>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::super::names::distinct;
    use super::*;

    #[test]
    fn only_the_names_count() {
        for text in [
            "h1\nh1\nh2\nh2\n",
            "\u{feff}h1 slots=2\r\n\r\nh2\r\n",
            "# rack 1\n  h1\tslots = 2 max-slots=4# new\n// h3\nh2 cpu=1",
            "h1:4\rh2:4\r",
        ] {
            assert_eq!(distinct(&[parse(text).unwrap()]), ["h1", "h2"], "{text:?}");
        }
    }

    #[test]
    fn what_would_be_misread_is_refused_with_its_line() {
        for (text, cause) in [
            ("h1\r\nh2 h3\r\n", "line 2: cannot use \"h3\""),
            ("h1 slots=2 port=2222", "line 1: cannot use \"port=2222\""),
            ("h1 slots=", "line 1: cannot use"),
            ("\n\n-v", "line 3: \"-v\" starts with `-`"),
            ("me@h1", "not a host's name"),
            ("# h1\n", "names no host"),
            ("h\0x\0", "UTF-16"),
        ] {
            let complaint = parse(text).unwrap_err();
            assert!(complaint.contains(cause), "{complaint}");
        }
    }
}
