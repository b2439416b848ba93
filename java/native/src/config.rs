//! Turning what `UcpParams.setConfig` was given into rucx's parameters.

use rucx_params::{PARAMS, ParamError, Source, resolve};

use crate::failure::{Failure, INVALID_PARAM, NO_DEVICE, Result};

/// The environment variable that a key stands for. UCX's names are in capitals, and come first.
fn variable_of(key: &str) -> Option<String> {
    let theirs = format!("UCX_{}", key.strip_prefix("UCX_").unwrap_or(key));
    if (PARAMS.iter()).any(|param| param.ucx_variable() == Some(&theirs)) {
        return Some(theirs);
    }
    let ours = key.to_ascii_uppercase();
    let ours = ours.strip_prefix("RUCX_").unwrap_or(&ours);
    let is_known = (PARAMS.iter()).any(|param| param.name.eq_ignore_ascii_case(ours));
    is_known.then(|| format!("RUCX_{ours}"))
}

fn failure_of(error: ParamError) -> Failure {
    match error.parameter {
        "tls" | "devices" => Failure::new(NO_DEVICE, error),
        _ => Failure::new(INVALID_PARAM, error),
    }
}

/// Returns rucx's names and values. It checks the environment too, since UCX does so for each context.
pub fn translate(entries: &[(&str, &str)]) -> Result<Vec<(&'static str, String)>> {
    let mut variables = Vec::new();
    for &(key, value) in entries {
        match variable_of(key) {
            Some(variable) => variables.push((variable, value.to_owned())),
            None => eprintln!("rucx: setConfig's key {key} has no counterpart, and is ignored"),
        }
    }
    let given: Vec<_> = (resolve(&|_| None, &variables).map_err(failure_of)?.settings)
        .into_iter()
        .filter(|setting| setting.source != Source::Default)
        .map(|setting| (setting.name, setting.value))
        .collect();
    let text = |bytes: std::ffi::OsString| bytes.to_string_lossy().into_owned();
    let environment: Vec<_> = (std::env::vars_os())
        .map(|(name, value)| (text(name), text(value)))
        .collect();
    let overriding = |name: &str| Some(given.iter().find(|(known, _)| *known == name)?.1.clone());
    resolve(&overriding, &environment).map_err(failure_of)?;
    Ok(given)
}
