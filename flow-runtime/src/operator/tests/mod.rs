//! Windows, ordered delivery and collections used together, as the manual shows them.

mod recipes;

/// Checks that each Rust block of a page stands in a file that is compiled.
#[track_caller]
pub(crate) fn assert_shows(page: &str, code: &str) {
    let words = |text: &str| text.split_whitespace().collect::<String>();
    let blocks: Vec<_> =
        page.split("```rust\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    assert!(!blocks.is_empty());
    blocks
        .into_iter()
        .for_each(|block| assert!(words(code).contains(&words(block)), "not compiled:\n{block}"));
}
