use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;
use crate::row::{from_batch, to_batch};
use crate::{Decimal, FlowRow, Timestamp};

#[derive(FlowRow, Default, flow_derive::Merge, Debug, PartialEq)]
struct All {
    count: Count,
    sum: Sum<i64>,
    mean: Mean,
    min: Min<i64>,
    max: Max<String>,
    first: First<i64>,
    last: Last<i64>,
    distinct: Distinct<String>,
    top: Top<(i64, String), 3>,
    by_value: BTreeMap<i64, Count>,
}

fn of(rows: &[(u64, i64)]) -> All {
    let mut all = All::default();
    for &(time, value) in rows {
        let (time, text) = (Timestamp::from_millis(time), value.to_string());
        all.count.add();
        all.sum.add(value);
        all.mean.add(value);
        all.min.add(value);
        all.first.add(time, value);
        all.last.add(time, value);
        all.distinct.add(text.as_str());
        all.top.add((value, text.clone()));
        all.max.add(text);
        all.by_value.entry(value).or_default().add();
    }
    all
}

#[test]
fn each_gives_what_all_rows_give_however_they_are_split_merged_and_stored() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let rows: Vec<_> = (0..rng.usize(..12)).map(|_| (rng.u64(..5), rng.i64(-6..6))).collect();
        let (all, values) = (of(&rows), || rows.iter().map(|&(_, value)| value));
        let (count, sum) = (rows.len() as u64, values().sum());
        assert_eq!((all.count.get(), all.sum.get()), (count, sum));
        assert_eq!(all.mean.get(), (count > 0).then(|| sum as f64 / count as f64));
        assert_eq!((all.min.get(), all.max.get()), (values().min(), values().map(|it| it.to_string()).max()));
        assert_eq!(all.first.get(), rows.iter().min_by_key(|row| row.0).map(|row| row.1));
        assert_eq!(all.last.get(), rows.iter().max_by_key(|row| row.0).map(|row| row.1));
        let texts: BTreeSet<_> = values().map(|it| it.to_string()).collect();
        assert_eq!((all.distinct.get(), all.distinct.values()), (texts.len() as u64, Vec::from_iter(&texts)));
        let mut ranked: Vec<_> = values().map(|it| (it, it.to_string())).collect();
        ranked.sort_by(|left, right| right.cmp(left));
        ranked.truncate(3);
        assert_eq!(all.top.get(), ranked);

        let (early, late) = rows.split_at(rng.usize(..=rows.len()));
        let parts = from_batch::<All>(&to_batch(&[of(early), of(late)]).unwrap()).unwrap();
        let mut merged = All::default();
        parts.iter().for_each(|part| merged.merge(part));
        assert_eq!(merged, all, "seed {seed}");
    }
}

#[test]
fn a_nan_is_the_greatest_wherever_it_comes() {
    for values in [[f64::NAN, 1.0, 2.0], [1.0, f64::NAN, 2.0], [2.0, 1.0, f64::NAN]] {
        let (mut min, mut max, mut top) = (Min::default(), Max::default(), Top::<_, 2>::default());
        for value in values {
            min.add(value);
            max.add(value);
            top.add(value);
        }
        assert_eq!(format!("{:?}", (min.get(), max.get(), top.get())), "(Some(1.0), Some(NaN), [NaN, 2.0])");
    }
}

#[test]
fn decimals_are_summed_exactly() {
    let (mut sum, mut mean) = (Sum::<Decimal<9, 2>>::default(), Mean::default());
    for text in ["0.10", "0.40"] {
        let value: Decimal<9, 2> = text.parse().unwrap();
        sum.add(value);
        mean.add(value);
    }
    assert_eq!((sum.get().to_string(), mean.get()), ("0.50".to_owned(), Some(0.25)));
}

#[test]
#[should_panic(expected = "a `Sum<u8>` overflowed")]
fn a_sum_never_wraps_around() {
    let mut sum = Sum::<u8>::default();
    [200, 100].into_iter().for_each(|value| sum.add(value));
}

#[test]
fn arg_max_keeps_every_value_of_the_greatest_score_however_they_are_merged() {
    let scored = [(2.0, 'a'), (5.0, 'b'), (1.0, 'c'), (5.0, 'd'), (4.0, 'e'), (5.0, 'f')];
    let of = |part: &[(f64, char)]| {
        let mut best = super::ArgMax::default();
        part.iter().for_each(|&(score, value)| best.add(score, || value));
        best
    };
    for cut in 0..=scored.len() {
        let mut best = of(&scored[..cut]);
        best.merge(&of(&scored[cut..]));
        best.add(4.5, || unreachable!("a value that is beaten is not made"));
        assert_eq!(best.get(), ['b', 'd', 'f']);
    }
    assert_eq!(Vec::from_iter(of(&[(9.0, 'a'), (f64::NAN, 'b'), (f64::INFINITY, 'c')])), ['b']);
}
