//! The host's network devices as the kernel lists them, each with what keeps rucx from it.

use std::fs;
use std::path::{Path, PathBuf};

use rucx::raw::Survey;
use rucx_params::{Config, LinkKind};
use rucx_record::report::Adapter;

fn entries(directory: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.map(|entry| (entry.file_name().to_string_lossy().into(), entry.path()))
}

/// The first word of a file.
fn number_in(file: &Path, unit: f64) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    let number: f64 = text.split_whitespace().next()?.parse().ok()?;
    (number > 0.0).then_some((number * unit) as u64)
}

/// The names of the devices that a link would use, or why it would use none.
fn usable(link: LinkKind, config: &Config) -> Result<Vec<String>, String> {
    let survey = Survey::of(link, config, 0).map_err(|error| error.to_string())?;
    let names = survey.devices.into_iter().map(|device| device.name);
    survey.absence.map_or_else(|| Ok(names.collect()), Err)
}

/// Each with whether it is hardware, and its speed.
type Found = (String, bool, Option<u64>);

fn network_devices() -> Vec<Found> {
    let mut names = usable(LinkKind::Tcp, &Config::default()).unwrap_or_default();
    names.sort_unstable();
    names.dedup();
    let describe = |name: String| {
        let path = Path::new("/sys/class/net").join(&name);
        (
            name,
            path.join("device").exists(),
            number_in(&path.join("speed"), 1e6),
        )
    };
    Vec::from_iter(names.into_iter().filter(|name| name != "lo").map(describe))
}

fn verbs_ports() -> Vec<Found> {
    const ACTIVE: &str = "4:";
    let ports = entries(Path::new("/sys/class/infiniband")).flat_map(|(device, path)| {
        // Soft-RoCE's and Soft-iWARP's devices have one.
        let is_hardware = !path.join("parent").exists();
        entries(&path.join("ports")).filter_map(move |(port, path)| {
            let is_active = fs::read_to_string(path.join("state"))
                .ok()?
                .starts_with(ACTIVE);
            is_active.then(|| {
                (
                    format!("{device}:{port}"),
                    is_hardware,
                    number_in(&path.join("rate"), 1e9),
                )
            })
        })
    });
    ports.collect()
}

pub fn of_host(config: &Config) -> Vec<Adapter> {
    let mut adapters = Vec::new();
    for (link, found) in [
        (LinkKind::Tcp, network_devices()),
        (LinkKind::Verbs, verbs_ports()),
    ] {
        let Some(usable) = (!found.is_empty()).then(|| usable(link, config)) else {
            continue;
        };
        adapters.extend(
            found
                .into_iter()
                .map(|(device, is_hardware, bits_per_second)| Adapter {
                    link: link.to_string(),
                    exclusion: match &usable {
                        Ok(names) if names.contains(&device) => None,
                        Ok(_) => Some(format!("devices={} does not choose it", config.devices)),
                        Err(absence) => Some(absence.clone()),
                    },
                    device,
                    is_hardware,
                    bits_per_second,
                }),
        );
    }
    adapters
}
