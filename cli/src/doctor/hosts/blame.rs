//! Which pairs of hosts to measure, and whether a bad result is a host's fault or only the pair's.
//!
//! The pairs of a ring come first. A host with one sound pair is cleared. The others get cleared
//! partners, so that a host between two slow ones is not taken for slow itself.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::way::{Route, Way};

/// Two hosts, by their places in the list, the lower first.
pub type Pair = [usize; 2];
/// The error says how the job failed.
pub type Measured = Result<Way, String>;

/// How many times less bandwidth than the standard is a fault, on quiet hosts and on crowded ones.
const NARROWER: f64 = 2.0;
const NARROWER_IF_CROWDED: f64 = 10.0;
/// A latency is a fault if it is both so many times the standard and so many seconds more.
const LATER: f64 = 3.0;
const LATER_BY: f64 = 20e-6;
/// So many cleared partners must have failed with a host before it is blamed.
const WITNESSES: usize = 2;

/// In the order in which one explains the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Failure,
    Route,
    Fallback,
    Bandwidth,
    Latency,
}

/// What the best quarter of the pairs reach. The median would not do: one bad host of three spoils
/// two pairs of three.
pub struct Standard {
    pub route: Route,
    pub latency: f64,
    pub bandwidth: f64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Culprit {
    Host(usize),
    Pair(Pair),
    /// No pair works.
    All,
}

pub struct Finding {
    pub culprit: Culprit,
    pub fault: Fault,
    /// The pairs that have this fault.
    pub evidence: Vec<Pair>,
}

pub struct Survey {
    hosts: usize,
    pub results: BTreeMap<Pair, Measured>,
}

fn pair(a: usize, b: usize) -> Pair {
    [a.min(b), a.max(b)]
}

/// The pairs of a ring, in batches within which no host is in two.
fn ring(hosts: usize) -> [Vec<Pair>; 3] {
    let from = |first| Vec::from_iter((first..hosts).step_by(2).map(|at| pair(at - 1, at)));
    let mut batches = [from(1), from(2), Vec::new()];
    if hosts > 2 {
        batches[1 + hosts % 2].push(pair(0, hosts - 1));
    }
    batches
}

impl Standard {
    fn fault(&self, result: &Measured) -> Option<Fault> {
        let Ok(way) = result else {
            return Some(Fault::Failure);
        };
        let narrower = if way.is_crowded {
            NARROWER_IF_CROWDED
        } else {
            NARROWER
        };
        let is_late = way.latency > (LATER * self.latency).max(self.latency + LATER_BY);
        let faults = [
            (way.route < self.route, Fault::Route),
            (way.fallback.is_some(), Fault::Fallback),
            (way.bandwidth * narrower < self.bandwidth, Fault::Bandwidth),
            (is_late && !way.is_crowded, Fault::Latency),
        ];
        Some(faults.into_iter().find(|(applies, _)| *applies)?.1)
    }
}

impl Survey {
    /// `measure` may run the pairs that it gets at the same time.
    pub fn take<E>(
        hosts: usize,
        mut measure: impl FnMut(&[Pair]) -> Result<Vec<Measured>, E>,
    ) -> Result<Self, E> {
        let results = BTreeMap::new();
        let mut survey = Self { hosts, results };
        for batch in ring(hosts) {
            survey.add(&batch, &mut measure)?;
        }
        // From here on each pair runs alone, so that no other can be why it is slow.
        survey.repeat(survey.faults().into_keys(), &mut measure)?;
        for pair in survey.cross_checks() {
            survey.add(&[pair], &mut measure)?;
        }
        // A finding that rests on one pair gets as many measurements as one that rests on two.
        for _ in 0..2 {
            let findings = survey.findings().into_iter();
            let thin = findings.filter_map(|finding| <[_; 1]>::try_from(finding.evidence).ok());
            survey.repeat(thin.flatten(), &mut measure)?;
        }
        Ok(survey)
    }

    fn add<E>(
        &mut self,
        pairs: &[Pair],
        measure: &mut impl FnMut(&[Pair]) -> Result<Vec<Measured>, E>,
    ) -> Result<(), E> {
        for (&pair, result) in pairs.iter().zip(measure(pairs)?) {
            match (self.results.get_mut(&pair), result) {
                (Some(Ok(known)), Ok(way)) => known.improve(way),
                (_, result) => drop(self.results.insert(pair, result)),
            }
        }
        Ok(())
    }

    /// A job that has failed once is a finding, whatever another would do.
    fn repeat<E>(
        &mut self,
        pairs: impl Iterator<Item = Pair>,
        measure: &mut impl FnMut(&[Pair]) -> Result<Vec<Measured>, E>,
    ) -> Result<(), E> {
        for pair in pairs {
            if self.results[&pair].is_ok() {
                self.add(&[pair], measure)?;
            }
        }
        Ok(())
    }

    /// `None` if no pair works.
    pub fn standard(&self) -> Option<Standard> {
        let mut ways = Vec::from_iter(self.results.values().flatten());
        let at = ways.len().checked_sub(1)? / 4;
        ways.sort_by_key(|way| Reverse(way.route));
        let route = ways[at].route;
        ways.sort_by(|a, b| a.latency.total_cmp(&b.latency));
        let latency = ways[at].latency;
        ways.sort_by(|a, b| b.bandwidth.total_cmp(&a.bandwidth));
        let bandwidth = ways[at].bandwidth;
        Some(Standard {
            route,
            latency,
            bandwidth,
        })
    }

    pub fn faults(&self) -> BTreeMap<Pair, Fault> {
        let standard = self.standard();
        let fault = |result| {
            standard
                .as_ref()
                .map_or(Some(Fault::Failure), |it| it.fault(result))
        };
        let results = self.results.iter();
        results
            .filter_map(|(&pair, result)| Some((pair, fault(result)?)))
            .collect()
    }

    fn cleared(&self) -> BTreeSet<usize> {
        let faults = self.faults();
        let sound = self
            .results
            .keys()
            .filter(|pair| !faults.contains_key(*pair));
        sound.flatten().copied().collect()
    }

    fn cross_checks(&self) -> Vec<Pair> {
        let (cleared, mut pairs) = (self.cleared(), Vec::new());
        for suspect in (0..self.hosts).filter(|host| !cleared.contains(host)) {
            let (known, new): (Vec<_>, Vec<_>) = (cleared.iter())
                .map(|&partner| pair(suspect, partner))
                .partition(|pair| self.results.contains_key(pair));
            pairs.extend(new.into_iter().take(WITNESSES.saturating_sub(known.len())));
        }
        pairs
    }

    pub fn findings(&self) -> Vec<Finding> {
        let (faults, cleared) = (self.faults(), self.cleared());
        let finding = |culprit, pairs: &mut dyn Iterator<Item = (&Pair, &Fault)>| {
            let mut pairs = Vec::from_iter(pairs);
            let fault = *pairs.iter().map(|(_, fault)| *fault).min()?;
            pairs.retain(|(_, other)| **other == fault);
            let evidence = pairs.iter().map(|(pair, _)| **pair).collect();
            Some(Finding {
                culprit,
                fault,
                evidence,
            })
        };
        if self.hosts > 2 && self.standard().is_none() {
            return Vec::from_iter(finding(Culprit::All, &mut faults.iter()));
        }
        let (mut findings, mut blamed) = (Vec::new(), BTreeSet::new());
        for host in (0..self.hosts).filter(|host| !cleared.contains(host)) {
            let mut witnessed = faults.iter().filter(|(pair, _)| {
                pair.contains(&host) && pair.iter().any(|end| cleared.contains(end))
            });
            if let Some(found) = finding(Culprit::Host(host), &mut witnessed) {
                findings.push(found);
                blamed.insert(host);
            }
        }
        for entry @ (pair, _) in &faults {
            if !pair.iter().any(|end| blamed.contains(end)) {
                findings.extend(finding(Culprit::Pair(*pair), &mut [entry].into_iter()));
            }
        }
        findings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOUND: Way = Way {
        route: Route {
            has_verbs: true,
            lanes: 2,
        },
        devices: [BTreeSet::new(), BTreeSet::new()],
        latency: 2e-6,
        bandwidth: 2e10,
        is_crowded: false,
        fallback: None,
    };
    const FAULTS: [Fault; 5] = [
        Fault::Failure,
        Fault::Route,
        Fault::Fallback,
        Fault::Bandwidth,
        Fault::Latency,
    ];

    fn with(fault: Option<Fault>) -> Measured {
        let mut way = SOUND;
        match fault {
            None => {}
            Some(Fault::Failure) => return Err("failed".into()),
            Some(Fault::Route) => (way.route.has_verbs, way.bandwidth) = (false, 1e9),
            Some(Fault::Fallback) => way.fallback = Some("a lane failed".into()),
            Some(Fault::Bandwidth) => way.bandwidth /= 4.0,
            Some(Fault::Latency) => way.latency = 1e-4,
        }
        Ok(way)
    }

    /// The findings, and the number of jobs that they took.
    fn surveyed(
        hosts: usize,
        mut network: impl FnMut(Pair) -> Measured,
    ) -> (Vec<(Culprit, Fault)>, usize) {
        let mut jobs = 0;
        let survey = Survey::take(hosts, |pairs| {
            assert_eq!(
                BTreeSet::from_iter(pairs.iter().flatten()).len(),
                2 * pairs.len()
            );
            jobs += pairs.len();
            Ok::<_, ()>(pairs.iter().map(|&pair| network(pair)).collect())
        });
        let findings = survey.unwrap().findings().into_iter();
        (findings.map(|it| (it.culprit, it.fault)).collect(), jobs)
    }

    #[test]
    fn sound_hosts_take_one_job_each() {
        for (hosts, jobs) in [(2, 1), (3, 3), (4, 4), (1001, 1001)] {
            assert_eq!(surveyed(hosts, |_| with(None)), (Vec::new(), jobs));
        }
    }

    #[test]
    fn one_odd_host_is_named_wherever_it_stands() {
        for (hosts, fault) in (3..10).flat_map(|hosts| FAULTS.map(|fault| (hosts, fault))) {
            for odd in 0..hosts {
                let (found, jobs) =
                    surveyed(hosts, |pair| with(pair.contains(&odd).then_some(fault)));
                assert_eq!(found, [(Culprit::Host(odd), fault)], "of {hosts}");
                assert!(jobs <= hosts + 2);
            }
        }
    }

    #[test]
    fn a_host_between_two_slow_ones_is_cleared() {
        let is_slow = |pair: Pair| pair.contains(&1) || pair.contains(&3);
        let (found, _) = surveyed(7, |pair| with(is_slow(pair).then_some(Fault::Bandwidth)));
        assert_eq!(
            found,
            [1, 3].map(|odd| (Culprit::Host(odd), Fault::Bandwidth))
        );
    }

    #[test]
    fn a_bad_way_between_sound_hosts_blames_neither() {
        for fault in FAULTS {
            let (found, _) = surveyed(5, |pair| with((pair == [2, 3]).then_some(fault)));
            assert_eq!(found, [(Culprit::Pair([2, 3]), fault)]);
        }
    }

    #[test]
    fn where_nothing_works_no_host_is_blamed() {
        let found = |hosts| surveyed(hosts, |_| with(Some(Fault::Failure)));
        assert_eq!(found(2), (vec![(Culprit::Pair([0, 1]), Fault::Failure)], 1));
        assert_eq!(found(5), (vec![(Culprit::All, Fault::Failure)], 5));
    }

    #[test]
    fn a_passing_disturbance_or_a_crowded_host_is_no_finding() {
        let mut seen = BTreeSet::new();
        let at_first =
            |pair: Pair| with((pair.contains(&2) && seen.insert(pair)).then_some(Fault::Bandwidth));
        assert_eq!(surveyed(5, at_first).0, []);

        let crowded = |bandwidth| {
            let busy = Way {
                is_crowded: true,
                latency: 4e-3,
                bandwidth,
                ..SOUND
            };
            surveyed(5, |pair| {
                Ok(if pair.contains(&2) {
                    busy.clone()
                } else {
                    SOUND
                })
            })
            .0
        };
        assert_eq!(crowded(4e9), []);
        assert_eq!(crowded(1e8), [(Culprit::Host(2), Fault::Bandwidth)]);
    }
}
