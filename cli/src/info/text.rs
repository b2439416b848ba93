//! The facts for people.

use rucx::Link;
use rucx::raw::{Choice, Survey};

use super::facts::{Facts, Host, capabilities};
use crate::parameters::{Origin, Setting};

pub(super) fn render(facts: &Facts) -> String {
    let Host {
        name,
        kernel,
        machine,
    } = &facts.host;
    let mut lines = vec![
        format!("rucx {}", rucx_version::TEXT),
        row("host", &format!("{name}, Linux {kernel}, {machine}")),
    ];
    match &facts.installation {
        Ok(installation) => lines.extend([
            row("Open MPI", &installation.open_mpi.version),
            row("components", &installation.components.to_string_lossy()),
        ]),
        Err(error) => lines.push(row("Open MPI", &format!("none: {error}"))),
    }
    for (link, survey) in &facts.links {
        lines.push(String::new());
        lines.extend(describe(*link, survey, facts.ranks));
        if *link == Link::Shm && survey.absence.is_none() {
            lines.extend(
                chosen(facts.choices.as_deref())
                    .iter()
                    .map(|text| row("chosen", text)),
            );
        }
    }
    lines.extend([String::new(), "parameters".into()]);
    lines.extend(table(&facts.settings));
    lines.join("\n") + "\n"
}

fn row(label: &str, text: &str) -> String {
    format!("  {label:<14}{text}")
}

fn describe(link: Link, survey: &Survey, ranks: usize) -> Vec<String> {
    let mut lines = vec![match (link, ranks) {
        (Link::Shm, 2..) => format!("link {link}, with {ranks} ranks on this host"),
        _ => format!("link {link}"),
    }];
    if let Some(reason) = &survey.absence {
        lines.push(row("absent", reason));
        return lines;
    }
    lines.push(row("capabilities", &capabilities(link).join(", ")));
    for device in &survey.devices {
        let text = format!("{} {} ({})", device.name, device.address, device.kind);
        lines.push(row("device", &text));
    }
    for (index, &(name, from)) in survey.protocols.iter().enumerate() {
        let sizes = match survey.protocols.get(index + 1) {
            Some((_, next)) => format!("{from} to {} bytes", next - 1),
            None => format!("from {from} bytes"),
        };
        lines.push(row(name, &sizes));
    }
    lines
}

fn chosen(choices: Option<&[Choice]>) -> Vec<String> {
    let describe = |choice: &Choice| {
        format!(
            "{} for {} from {} bytes",
            choice.way, choice.subject, choice.from_bytes
        )
    };
    match choices {
        None => vec!["as a job runs; --timed shows which ways of copying win here".into()],
        Some([]) => vec!["nothing, since the parameters or the processor leave no choice".into()],
        Some(choices) => choices.iter().map(describe).collect(),
    }
}

fn table(settings: &[Setting]) -> impl Iterator<Item = String> {
    let widest = |of: fn(&Setting) -> usize| settings.iter().map(of).max().unwrap_or(0);
    let names = widest(|setting| setting.name.len());
    let values = widest(|setting| setting.value.len());
    settings.iter().map(move |setting| {
        let origin = match &setting.origin {
            Origin::Default => "default",
            Origin::Environment(place) | Origin::File(place) => place,
        };
        format!(
            "  {:names$}  {:values$}  {origin}",
            setting.name, setting.value
        )
    })
}
