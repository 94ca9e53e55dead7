//! Says which rows a connector lost or repeated.

use std::collections::HashMap;

/// What is wrong with `found`, in any order, where `expected` should have followed `earlier`.
pub(super) fn difference(earlier: &[String], expected: &[String], found: &[String]) -> Option<String> {
    let extra = without(found, expected);
    let (repeated, unknown) = extra.iter().partition(|row| earlier.contains(row) || expected.contains(row));
    let faults = [("lost", without(expected, found)), ("repeated", repeated), ("made up", unknown)];
    let faults: Vec<_> = faults.iter().filter(|(_, rows)| !rows.is_empty()).map(describe).collect();
    (!faults.is_empty()).then(|| faults.join("\nand "))
}

/// Each of `others` cancels one equal row.
fn without<'a>(rows: &'a [String], others: &'a [String]) -> Vec<&'a String> {
    let mut counts = HashMap::<_, isize>::new();
    others.iter().for_each(|row| *counts.entry(row).or_default() += 1);
    let is_left = |row: &&'a String| {
        counts.get_mut(row).is_none_or(|count| {
            *count -= 1;
            *count < 0
        })
    };
    rows.iter().filter(is_left).collect()
}

fn describe((fault, rows): &(&str, Vec<&String>)) -> String {
    const SHOWN: usize = 5;
    let lines: String = rows.iter().take(SHOWN).map(|row| format!("\n  {row}")).collect();
    let (plural, more) =
        (if rows.len() == 1 { "" } else { "s" }, if rows.len() > SHOWN { "\n  …" } else { "" });
    format!("{fault} {} row{plural}:{lines}{more}", rows.len())
}
