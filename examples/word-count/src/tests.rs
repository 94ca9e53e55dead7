use flow_runtime::testing::TestPipeline;

use super::*;

#[test]
fn each_word_has_a_count() {
    let mut test = TestPipeline::new(include_str!("../pipeline.yson"));
    test.push(["to", "be", "or", "not", "to", "be"].map(|word| Word { word }));
    let counts = test.states::<Word, WordState>().into_iter().map(|(key, state)| (key.word, state.count));
    assert_eq!(counts.collect::<Vec<_>>(), [("be", 2), ("not", 1), ("or", 1), ("to", 2)]);
    assert_eq!(test.state::<WordState>(Word { word: "question" }), None);
}
