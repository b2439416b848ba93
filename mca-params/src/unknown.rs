//! Warnings about names that look like ours and are not.

use std::fs;
use std::path::Path;

use crate::PARAMS;
use crate::param::{ENVIRONMENT_PREFIX, MCA_ENVIRONMENT_PREFIX, PML_PREFIX, SPML_PREFIX};

/// The MCA variables that list Open MPI's parameter files: the usual ones, the site's overrides, and
/// those of `--am` and `--tune`.
pub const FILE_LISTS: [&str; 4] = [
    "mca_base_param_files",
    "mca_base_override_param_file",
    "mca_base_param_file_prefix",
    "mca_base_envar_file_prefix",
];

/// One warning per unknown name, sorted so that every rank has the same list.
pub(crate) fn warnings(environment: &[(String, String)]) -> Vec<String> {
    let mut warnings: Vec<_> = environment
        .iter()
        .filter_map(|(name, _)| warning(name))
        .collect();
    warnings.sort();
    warnings.dedup();
    warnings
}

/// Open MPI keeps the names that nothing has registered to itself, so the files are read again.
pub(crate) fn warnings_for_files(list: &str) -> Vec<String> {
    // Opening a FIFO would block.
    let files = list.split(',').filter(|file| Path::new(file).is_file());
    let texts = files.filter_map(|file| fs::read(file).ok());
    texts
        .flat_map(|text| warnings_for_text(&String::from_utf8_lossy(&text)))
        .collect()
}

/// A line is `NAME = VALUE`, or holds any number of `--mca NAME VALUE`.
fn warnings_for_text(text: &str) -> Vec<String> {
    let words = text.lines().flat_map(|line| {
        // Open MPI passes over a byte order mark, as over all that is not ASCII.
        let words = line.split(|c: char| c.is_whitespace() || c == '=' || !c.is_ascii());
        words.take_while(|word| !word.starts_with(['#', '/']))
    });
    words
        .filter_map(|word| warning(&format!("{MCA_ENVIRONMENT_PREFIX}{word}")))
        .collect()
}

fn warning(variable: &str) -> Option<String> {
    let spelt = variable.strip_prefix(MCA_ENVIRONMENT_PREFIX);
    let prefixes: &[_] = match spelt {
        Some(_) => &[PML_PREFIX, SPML_PREFIX],
        None => &[ENVIRONMENT_PREFIX],
    };
    let spelt = spelt.unwrap_or(variable);
    let (prefix, name) = prefixes
        .iter()
        .find_map(|&prefix| Some((prefix, spelt.strip_prefix(prefix)?)))?;

    let name = name.to_ascii_lowercase();
    let likeness = |real| strsim::normalized_damerau_levenshtein(&name, real);
    let nearest = PARAMS
        .iter()
        .max_by(|a, b| likeness(a.name).total_cmp(&likeness(b.name)))?;
    let nearest = match prefix {
        ENVIRONMENT_PREFIX => nearest.environment_variable(),
        _ => format!("{prefix}{}", nearest.name),
    };
    (nearest != spelt).then(|| {
        let spelt = spelt.escape_debug();
        format!("unknown parameter {spelt} is ignored; did you mean {nearest}?")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelt_name_gets_the_nearest_one_in_the_same_form() {
        for (variable, nearest) in [
            ("OMPI_MCA_pml_rucx_rndv_tresh", "pml_rucx_rndv_thresh"),
            ("OMPI_MCA_spml_rucx_stat", "spml_rucx_stats"),
            ("OMPI_MCA_pml_rucx_TLS", "pml_rucx_tls"),
            ("RUCX_NET_DEVICES", "RUCX_DEVICES"),
            ("RUCX_verbose", "RUCX_VERBOSE"),
        ] {
            let spelt = variable.trim_start_matches("OMPI_MCA_");
            let expected = format!("unknown parameter {spelt} is ignored; did you mean {nearest}?");
            assert_eq!(warning(variable), Some(expected));
        }
    }

    #[test]
    fn a_file_is_searched_for_names_outside_its_comments() {
        let text = "# pml_rucx_a = 1\r\n\u{feff}pml_rucx_stat=1 # pml_rucx_b\r\n// pml_rucx_c = 1\n\
                    pml_rucx_tls = shm\n--mca btl self -mca spml_rucx_slep 0";
        let expected = ["OMPI_MCA_pml_rucx_stat", "OMPI_MCA_spml_rucx_slep"];
        assert_eq!(
            warnings_for_text(text),
            expected.map(|name| warning(name).unwrap())
        );
    }

    #[test]
    fn real_and_foreign_names_get_no_warning() {
        let real = PARAMS.iter().flat_map(|param| {
            [
                format!("OMPI_MCA_pml_rucx_{}", param.name),
                format!("OMPI_MCA_spml_rucx_{}", param.name),
                param.environment_variable(),
            ]
        });
        let foreign = [
            "OMPI_MCA_pml",
            "OMPI_MCA_pml_ucx_tsl",
            "UCX_TSL",
            "RUCXX",
            "pml_rucx_x",
        ];
        for variable in real.chain(foreign.map(String::from)) {
            assert_eq!(warning(&variable), None, "{variable}");
        }
    }
}
