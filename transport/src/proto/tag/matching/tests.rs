//! Both queues against plain lists that are searched from the front.

use proptest::prelude::*;

use super::{PostedQueue, UnexpectedQueue};
use crate::types::envelope::{Envelope, Pattern};
use crate::types::seeded;
use crate::types::slab::{Slab, SlabKey};

type Wanted = (u64, Option<u32>, Option<i32>);

fn accepts((context, source, tag): Wanted, envelope: Envelope) -> bool {
    context == envelope.context
        && source.is_none_or(|source| source == envelope.source)
        && tag.map_or(envelope.tag >= 0, |tag| tag == envelope.tag)
}

fn pattern((context, source, tag): Wanted) -> Pattern {
    Pattern::new(context, source, tag)
}

#[derive(Clone, Debug)]
enum Step {
    Arrive(Vec<Envelope>),
    Post(Vec<Wanted>),
    Probe(Wanted),
    Cancel(prop::sample::Index),
    Retract(prop::sample::Index),
    FailReceives(usize),
    DropContext(u64),
}

fn step() -> impl Strategy<Value = Step> {
    let source = || prop::sample::select(vec![0, 1, u32::MAX]);
    let tag = || prop::sample::select(vec![0, 1, 2, i32::MAX, -1, i32::MIN]);
    let envelope = (0..2u64, source(), tag()).prop_map(|(context, source, tag)| Envelope {
        context,
        source,
        tag,
    });
    let wanted = || {
        (
            0..2u64,
            prop::option::weighted(0.8, source()),
            prop::option::weighted(0.8, tag()),
        )
    };
    prop_oneof![
        8 => prop::collection::vec(envelope, 1..20).prop_map(Step::Arrive),
        8 => prop::collection::vec(wanted(), 1..20).prop_map(Step::Post),
        4 => wanted().prop_map(Step::Probe),
        4 => any::<prop::sample::Index>().prop_map(Step::Cancel),
        2 => any::<prop::sample::Index>().prop_map(Step::Retract),
        1 => (2..9usize).prop_map(Step::FailReceives),
        1 => (0..2u64).prop_map(Step::DropContext),
    ]
}

fn take_first<T>(list: &mut Vec<(T, SlabKey)>, fits: impl Fn(&T) -> bool) -> Option<SlabKey> {
    let place = list.iter().position(|(entry, _)| fits(entry))?;
    Some(list.remove(place).1)
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn matching_agrees_with_plain_lists(steps in prop::collection::vec(step(), 1..60)) {
        let (mut posted, mut unexpected) = (PostedQueue::default(), UnexpectedQueue::default());
        let (mut receives, mut messages) = (Vec::new(), Vec::new());
        let mut keys = Slab::default();
        for step in steps {
            match step {
                Step::Arrive(envelopes) => for envelope in envelopes {
                    let expected = take_first(&mut receives, |&wanted| accepts(wanted, envelope));
                    prop_assert!(posted.oldest_for(envelope).is_none_or(|&key| Some(key) == expected));
                    let hashed = posted.take_hashed_with(envelope, |key| key.index() % 2 == 1);
                    prop_assert_eq!(hashed.or_else(|| posted.take(envelope)), expected);
                    if expected.and_then(|receive| keys.remove(receive)).is_none() {
                        let key = keys.insert(());
                        unexpected.push(envelope, key);
                        messages.push((envelope, key));
                    }
                },
                Step::Post(all) => for wanted in all {
                    let expected = take_first(&mut messages, |&envelope| accepts(wanted, envelope));
                    prop_assert_eq!(unexpected.take(pattern(wanted)), expected);
                    if expected.and_then(|message| keys.remove(message)).is_none() {
                        let key = keys.insert(());
                        posted.push(pattern(wanted), key);
                        receives.push((wanted, key));
                    }
                },
                Step::Probe(wanted) => {
                    let expected = messages.iter().find(|(envelope, _)| accepts(wanted, *envelope));
                    prop_assert_eq!(unexpected.peek(pattern(wanted)), expected.map(|found| found.1));
                }
                Step::Cancel(_) if receives.is_empty() => {}
                Step::Cancel(index) => {
                    let (_, key) = receives.remove(index.index(receives.len()));
                    prop_assert_eq!(posted.remove(key.to_bits(), |other| other.to_bits()), Some(key));
                    prop_assert_eq!(posted.remove(key.to_bits(), |other| other.to_bits()), None);
                    keys.remove(key);
                }
                Step::Retract(_) if messages.is_empty() => {}
                Step::Retract(index) => unexpected.remove(messages.remove(index.index(messages.len())).1),
                Step::FailReceives(every) => {
                    let is_hit = |key: &SlabKey| key.index().is_multiple_of(every);
                    let expected = receives.extract_if(.., |(_, key)| is_hit(key)).count();
                    prop_assert_eq!(posted.take_all(is_hit).len(), expected);
                }
                Step::DropContext(context) => {
                    let taken = unexpected.take_from(context, |_| true);
                    let expected: Vec<_> = messages.extract_if(.., |m| m.0.context == context).collect();
                    prop_assert!(taken.iter().eq(expected.iter().map(|(_, key)| key)));
                }
            }
            let listed = posted.iter().map(|(p, key)| ((p.context(), p.source(), p.tag()), key));
            prop_assert!(listed.eq(receives.iter().copied()));
            prop_assert!(unexpected.all().into_iter().eq(messages.iter().map(|message| message.1)));
            prop_assert_eq!(posted.is_empty(), receives.is_empty());
            prop_assert_eq!(unexpected.is_empty(), messages.is_empty());
        }
    }
}

#[test]
fn any_number_of_masks_match_as_plain_lists_do() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut posted, mut unexpected) =
            (PostedQueue::<_, u64>::default(), UnexpectedQueue::default());
        let (mut receives, mut messages, mut keys) = (Vec::new(), Vec::new(), Slab::default());
        for run in 0..20 {
            for _ in 0..random.usize(..40) {
                let mut bits = || Envelope {
                    context: random.u64(..8) << 61,
                    source: random.u32(..2),
                    tag: random.i32(0..16),
                };
                let (envelope, key) = (bits(), keys.insert(()));
                let mask = [bits(), bits()].map(|it| (it.context, it.source_and_tag()));
                let mask = Envelope::from_words(mask[0].0 | mask[1].0, mask[0].1 | mask[1].1);
                let fits = |&(wanted, mask): &(Envelope, Envelope), it: Envelope| {
                    (wanted.context ^ it.context) & mask.context == 0
                        && (wanted.source_and_tag() ^ it.source_and_tag()) & mask.source_and_tag()
                            == 0
                };
                if run % 2 == 0 {
                    let expected = take_first(&mut receives, |wanted| fits(wanted, envelope));
                    assert_eq!(posted.take(envelope), expected, "seed {seed}");
                    if expected.is_none() {
                        unexpected.push(envelope, key);
                        messages.push((envelope, key));
                    }
                } else {
                    let pattern = Pattern::masked(envelope, mask);
                    let expected = take_first(&mut messages, |&it| fits(&(envelope, mask), it));
                    assert_eq!(unexpected.take(pattern), expected, "seed {seed}");
                    if expected.is_none() {
                        posted.push(pattern, key);
                        receives.push(((envelope, mask), key));
                    }
                }
            }
            if let Some((_, key)) = receives.pop() {
                assert_eq!(posted.remove(key.to_bits(), |it| it.to_bits()), Some(key));
            }
            assert!(
                posted
                    .iter()
                    .map(|it| it.1)
                    .eq(receives.iter().map(|it| it.1))
            );
        }
    }
}

fn posted_from(sources: impl Iterator<Item = u32>) -> PostedQueue<u32, u32> {
    let mut posted = PostedQueue::default();
    (sources.zip(0..))
        .for_each(|(source, id)| posted.push(pattern((0, Some(source), Some(0))), id));
    posted
}

#[test]
fn cancelling_like_receives_in_any_order_looks_at_few_of_them() {
    const COUNT: u32 = 5000;
    let (mut posted, looks) = (posted_from((0..COUNT).map(|_| 0)), std::cell::Cell::new(0));
    let mut order: Vec<_> = (0..COUNT).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut order);
    for id in order {
        let id_of = |&id: &u32| (looks.set(looks.get() + 1), id).1;
        assert_eq!(posted.remove(id, id_of), Some(id));
    }
    assert!(looks.get() < 2 * COUNT, "{looks:?}");
}

#[test]
fn failing_one_peers_receives_leaves_the_others_on_the_quick_path() {
    let mut posted = posted_from(0..100);
    assert_eq!(posted.take_all(|&id| id == 0), [0]);
    let (context, source, tag) = (0, 1, 0);
    assert_eq!(
        posted.oldest_for(Envelope {
            context,
            source,
            tag
        }),
        Some(&1)
    );
}
