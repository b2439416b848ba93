//! The facts for programs. Members may be added, but none may go or change its meaning.

use rucx::Link;
use rucx::raw::{Choice, Survey};
use serde_json::{Value, json};

use super::facts::{Facts, capabilities};
use crate::parameters::{Origin, Setting};

pub(super) fn render(facts: &Facts) -> String {
    let open_mpi = facts.installation.as_ref().ok().map(|installation| {
        json!({
            "version": installation.open_mpi.version,
            "components": installation.components.to_string_lossy(),
        })
    });
    let whole = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "commit": rucx_version::COMMIT,
        "modified": rucx_version::IS_MODIFIED,
        "host": {
            "name": facts.host.name,
            "kernel": facts.host.kernel,
            "machine": facts.host.machine,
        },
        "open_mpi": open_mpi,
        "ranks": facts.ranks,
        "links": Value::from_iter(facts.links.iter().map(link)),
        "choices": facts.choices.as_ref().map(|choices| Value::from_iter(choices.iter().map(choice))),
        "parameters": Value::from_iter(facts.settings.iter().map(parameter)),
    });
    format!("{whole:#}\n")
}

fn link((link, survey): &(Link, Survey)) -> Value {
    let devices = survey.devices.iter().map(|device| {
        json!({"name": device.name, "kind": device.kind.to_string(), "address": device.address})
    });
    let protocols =
        (survey.protocols.iter()).map(|(name, from)| json!({"name": name, "from": from}));
    json!({
        "name": link.to_string(),
        "absence": survey.absence,
        "capabilities": capabilities(*link),
        "devices": Value::from_iter(devices),
        "protocols": Value::from_iter(protocols),
    })
}

fn choice(choice: &Choice) -> Value {
    json!({"for": choice.subject, "from": choice.from_bytes, "way": choice.way})
}

fn parameter(setting: &Setting) -> Value {
    let (source, place) = match &setting.origin {
        Origin::Default => ("default", None),
        Origin::Environment(variable) => ("environment", Some(variable)),
        Origin::File(place) => ("file", Some(place)),
    };
    json!({"name": setting.name, "value": setting.value, "source": source, "place": place})
}
