//! What the compiler says to users: one small program for each mistake, and the forms that must compile.
//!
//! `TRYBUILD=overwrite` rewrites the snapshots, and `cargo test --test ui -- ui trybuild=WORD` runs the cases
//! that have the word in their path.

#[test]
fn ui() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("tests/ui/*/fail/*.rs");
    cases.pass("tests/ui/*/pass/*.rs");
}
