//! Call sites in less room than their words take. Functions' names are the last to go.

const GAP: &str = "...";

/// The `+0x11a9` of the word `(app+0x11a9)`, which follows a function's name.
fn address(word: &str) -> Option<&str> {
    let place = word.strip_prefix('(')?.trim_end_matches(',');
    let place = place.strip_suffix(')')?;
    Some(&place[place.rfind("+0x")?..])
}

fn without_addresses(text: &str) -> String {
    let mut rest = String::new();
    for word in text.split(' ') {
        match address(word) {
            Some(_) if word.ends_with(',') => rest.push(','),
            Some(_) => {}
            None => rest.extend([" ", word]),
        }
    }
    rest.trim_start().into()
}

/// The end keeps more, since a name starts with its namespaces.
fn without_middle(text: &str, width: usize) -> String {
    let characters: Vec<_> = text.chars().collect();
    if characters.len() <= width {
        return text.into();
    }
    let kept = width.saturating_sub(GAP.len());
    let (start, end) = (kept / 3, characters.len() - (kept - kept / 3));
    let [start, end] = [&characters[..start], &characters[end..]].map(String::from_iter);
    format!("{start}{GAP}{end}")
}

pub fn fit(text: &str, width: usize) -> String {
    match text.chars().count() <= width {
        true => text.into(),
        false => without_middle(&without_addresses(text), width),
    }
}

/// Of pairs of a site and its routine. Those that would come out alike end in an address that tells
/// them apart, or else in their row's number.
pub fn fit_all(sites: &[(String, &str)], width: usize) -> Vec<String> {
    let fitted: Vec<_> = sites.iter().map(|(text, _)| fit(text, width)).collect();
    let rows = sites.iter().enumerate().map(|(row, (text, routine))| {
        let twins: Vec<_> = (sites.iter().zip(&fitted))
            .filter(|(other, short)| other.1 == *routine && **short == fitted[row])
            .filter_map(|((other, _), _)| (other != text).then_some(other))
            .collect();
        if twins.is_empty() {
            return fitted[row].clone();
        }
        let is_own = |own: &&str| {
            let mut words = twins.iter().flat_map(|twin| twin.split(' '));
            words.all(|word| address(word) != Some(own))
        };
        let mark = match text.split(' ').filter_map(address).find(is_own) {
            Some(address) => format!(" {address}"),
            None => format!(" #{}", row + 1),
        };
        let room = width.saturating_sub(mark.len());
        without_middle(&without_addresses(text), room) + &mark
    });
    rows.collect()
}
