//! What two ranks have found on the way between their hosts.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use super::answer::{self, remarks, values};
use crate::doctor::launch::Outcome;

/// A rank that waits for a processor for this share of the time measures its host's other work.
const CROWDED: f64 = 0.1;

/// The better of two is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Route {
    pub has_verbs: bool,
    pub lanes: usize,
}

#[derive(Clone, Debug)]
pub struct Way {
    pub route: Route,
    /// Those of the lanes, at each end.
    pub devices: [BTreeSet<String>; 2],
    /// In seconds.
    pub latency: f64,
    /// In bytes a second, in the slower direction.
    pub bandwidth: f64,
    pub is_crowded: bool,
    /// A rank's warning that it has given a lane up.
    pub fallback: Option<String>,
}

impl Route {
    pub fn link(self) -> &'static str {
        if self.has_verbs { "verbs" } else { "tcp" }
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let plural = if self.lanes == 1 { "" } else { "s" };
        write!(f, "{} lane{plural} of {}", self.lanes, self.link())
    }
}

/// The link and device of each lane in `rank 1 on h2 (pid 7) over tcp eth0 (A to B): 8 bytes sent, ...`.
fn lanes(remark: &str) -> impl Iterator<Item = (&str, &str)> {
    let (_, list) = remark.split_once(" over ").unwrap_or_default();
    list.split(", ").filter_map(|lane| {
        let mut words = lane.split(' ');
        words.next().zip(words.next())
    })
}

impl Way {
    pub fn read(outcome: &Outcome, timeout: Duration) -> Result<Self, String> {
        let found = Self::parse(outcome).filter(|_| answer::has_succeeded(outcome));
        found.ok_or_else(|| answer::failure(outcome, timeout))
    }

    fn parse(outcome: &Outcome) -> Option<Self> {
        let figures = values(outcome, "figures").filter_map(|text| {
            let numbers = text.split(' ').map_while(|number| number.parse().ok());
            <[f64; 3]>::try_from(Vec::from_iter(numbers)).ok()
        });
        let [there, back] = <[_; 2]>::try_from(Vec::from_iter(figures)).ok()?;

        let ends = Vec::from_iter(remarks(outcome, "reached "));
        let mut all = ends.iter().flat_map(|(_, remark)| lanes(remark));
        // Beside verbs, TCP only stands by.
        let has_verbs = all.any(|(link, _)| link == "verbs");
        let (mut route, mut devices) = (
            Route {
                has_verbs,
                lanes: 0,
            },
            <[BTreeSet<_>; 2]>::default(),
        );
        for (rank, remark) in &ends {
            let used = Vec::from_iter(lanes(remark).filter(|(link, _)| *link == route.link()));
            route.lanes = route.lanes.max(used.len());
            (devices.get_mut(*rank)?).extend(used.iter().map(|(_, device)| device.to_string()));
        }
        let fallback = remarks(outcome, "").find(|(_, text)| text.contains("; going on over "));
        (route.lanes > 0).then(|| Self {
            route,
            devices,
            latency: there[0].min(back[0]),
            bandwidth: there[1].min(back[1]),
            is_crowded: there[2].max(back[2]) > CROWDED,
            fallback: fallback.map(|(_, text)| text.into()),
        })
    }

    /// Keeps the best of two measurements, since a disturbance can only have made one worse.
    pub fn improve(&mut self, other: Self) {
        self.latency = self.latency.min(other.latency);
        self.bandwidth = self.bandwidth.max(other.bandwidth);
        // A slow figure tells against the network only if no rank was ever short of a processor.
        self.is_crowded |= other.is_crowded;
        self.fallback = self.fallback.take().or(other.fallback);
        if other.route > self.route {
            (self.route, self.devices) = (other.route, other.devices);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tcp_that_stands_by_is_no_part_of_a_route() {
        let output = "rucx-probe figures 2e-6 1e10 0.000\n\
            rucx-probe figures 3e-6 4e9 0.020\n\
            rucx[1]: reached rank 0 on a (pid 7) over verbs mlx5_0:1 (lid 1 to lid 2): 90 bytes sent, \
            verbs mlx5_1:1 (lid 3 to lid 4): 80 bytes sent, tcp ib0 (10.0.0.2 to 10.0.0.1): 8 bytes sent\n";
        let outcome = Outcome {
            status: None,
            output: output.into(),
        };
        let way = Way::parse(&outcome).unwrap();
        assert_eq!(way.route.to_string(), "2 lanes of verbs");
        assert_eq!(Vec::from_iter(&way.devices[1]), ["mlx5_0:1", "mlx5_1:1"]);
        assert_eq!(
            (way.latency, way.bandwidth, way.is_crowded),
            (2e-6, 4e9, false)
        );
    }
}
