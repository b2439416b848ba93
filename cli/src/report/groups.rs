//! Merging ranks that spent like shares of their time inside communication.

use super::job::Rank;

/// Shares that are closer than this are not worth a line each.
const ALIKE: f64 = 0.10;

fn spread(group: &[&Rank]) -> f64 {
    group[group.len() - 1].inside_share() - group[0].inside_share()
}

/// At a clear gap, which sets outliers apart, or else in the middle of the spread.
fn split_point(group: &[&Rank]) -> usize {
    let gap = |&at: &usize| group[at].inside_share() - group[at - 1].inside_share();
    let widest = (1..group.len()).max_by(|a, b| gap(a).total_cmp(&gap(b)));
    let middle = group[0].inside_share() + spread(group) / 2.0;
    (widest.filter(|at| gap(at) >= spread(group) / 4.0))
        .unwrap_or_else(|| group.partition_point(|rank| rank.inside_share() < middle))
}

/// At most `most` groups. They, and the ranks in each, go from the least share to the greatest.
pub fn by_inside_share(ranks: &[Rank], most: usize) -> Vec<Vec<&Rank>> {
    let mut all = Vec::from_iter(ranks);
    all.sort_by(|a, b| a.inside_share().total_cmp(&b.inside_share()));
    let mut groups = vec![all];
    while groups.len() < most {
        let spreads = groups.iter().map(|group| spread(group)).enumerate();
        let widest = spreads.max_by(|a, b| a.1.total_cmp(&b.1));
        let Some((index, _)) = widest.filter(|&(_, spread)| spread > ALIKE) else {
            break;
        };
        let at = split_point(&groups[index]);
        let upper = groups[index].split_off(at);
        groups.insert(index + 1, upper);
    }
    groups
}
