//! Opens the files' lists of components to rucx.
//!
//! A list never names rucx: every job would then fail in an Open MPI that has no build of it.

/// Each framework, with the components of Open MPI that a job may get without naming them.
pub const FRAMEWORKS: [(&str, &[&str]); 3] = [
    ("pml", &["ob1", "ucx", "cm", "yalla"]),
    ("osc", &["sm", "rdma", "pt2pt", "ucx", "portals4"]),
    ("spml", &["ucx", "ikrit"]),
];

/// A list that admits rucx and leaves the same others to fall back on, or `None` if this one stands.
pub fn opened(framework: &str, stock: &[&str], list: &str) -> Option<String> {
    let (is_exclusion, list) = match list.trim().strip_prefix('^') {
        Some(rest) => (true, rest),
        None => (false, list.trim()),
    };
    let names: Vec<_> = list
        .split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .collect();
    let excluded: Vec<_> = match is_exclusion {
        true if !names.contains(&"rucx") => return None,
        true => names.into_iter().filter(|&name| name != "rucx").collect(),
        false if names.is_empty() || names.contains(&"rucx") => return None,
        // As with `rucx run`, a choice of other windows than ucx's is kept.
        false if framework == "osc" && !names.contains(&"ucx") => {
            return None;
        }
        false => (stock.iter().copied())
            .filter(|name| !names.contains(name))
            .collect(),
    };
    Some(match excluded.is_empty() {
        true => String::new(),
        false => format!("^{}", excluded.join(",")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_list_that_keeps_rucx_out_is_replaced() {
        let [pml, osc, spml] = FRAMEWORKS;
        for ((framework, stock), list, expected) in [
            (pml, "", None),
            (pml, "^ucx", None),
            (pml, "rucx", None),
            (pml, "^ucx,rucx\r", Some("^ucx")),
            (pml, "^rucx", Some("")),
            (pml, "ob1", Some("^ucx,cm,yalla")),
            (pml, "ucx, ob1", Some("^cm,yalla")),
            (osc, "pt2pt", None),
            (osc, "ucx,sm", Some("^rdma,pt2pt,portals4")),
            (spml, "ucx", Some("^ikrit")),
        ] {
            assert_eq!(
                opened(framework, stock, list).as_deref(),
                expected,
                "{list}"
            );
        }
    }
}
