//! Warnings about names that look like ours and are not.

use crate::PARAMS;
use crate::param::{ENVIRONMENT_PREFIX, MCA_ENVIRONMENT_PREFIX, PML_PREFIX, SPML_PREFIX};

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
