//! The job's call sites and routines, from those of its ranks.

use std::collections::{BTreeMap, BTreeSet};

use rucx_record::{Site, report};

use super::job::{CallSite, Routine};
use super::spent::Parts;
use crate::symbols::Symbols;

#[derive(Default)]
struct Uses {
    communicators: BTreeSet<String>,
    parts: Parts,
}

#[derive(Default)]
pub struct Sites {
    uses: BTreeMap<Site, Uses>,
    symbols: Symbols,
}

impl Sites {
    pub fn add(&mut self, rank: u32, site: report::CallSite, time: f64) {
        let uses = self.uses.entry(site.site).or_default();
        uses.communicators.extend(site.communicator);
        uses.parts.add(rank, time);
    }

    pub fn describe(&mut self, site: &Site) -> Option<String> {
        self.symbols.describe(site)
    }

    /// Both with the longest first.
    pub fn finish(self) -> (Vec<Routine>, Vec<CallSite>) {
        let mut symbols = self.symbols;
        let mut routines: BTreeMap<String, Parts> = BTreeMap::new();
        // Inlining and unrolling give one line several addresses.
        let mut lines = BTreeMap::new();
        for (site, uses) in self.uses {
            (routines.entry(site.routine.clone()).or_default()).extend(&uses.parts);
            let places =
                [&site.place, &site.through].map(|place| Some(symbols.locate(place.as_ref()?)));
            let file = places[0].as_ref().and_then(|place| place.file.clone());
            let line = lines.entry((symbols.describe(&site), site.routine, file));
            let (_, merged) = line.or_insert((places, Uses::default()));
            merged.communicators.extend(uses.communicators);
            merged.parts.extend(&uses.parts);
        }
        let mut routines: Vec<_> = (routines.into_iter())
            .map(|(routine, parts)| Routine {
                routine,
                spent: parts.total(),
            })
            .collect();
        let mut sites: Vec<_> = (lines.into_iter())
            .map(|((text, routine, _), ([place, through], uses))| CallSite {
                routine,
                text,
                place,
                through,
                communicators: uses.communicators.into_iter().collect(),
                spent: uses.parts.total(),
            })
            .collect();
        routines.sort_by(|a, b| b.spent.time.total_cmp(&a.spent.time));
        sites.sort_by(|a, b| b.spent.time.total_cmp(&a.spent.time));
        (routines, sites)
    }
}
