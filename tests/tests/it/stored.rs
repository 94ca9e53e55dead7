//! State directories of each format version, as that version wrote them. They are never made again.

use std::fs;

use crate::support::{JOIN, SAMPLE_JOINED, Sandbox};

/// It was written by the join, with `--keep-open`, on the first lines of the sample data.
#[test]
fn version_1_resumes() {
    let sandbox = Sandbox::with_sample();
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/state-v1")).unwrap() {
        let file = file.unwrap();
        sandbox.write(&format!("state/{}", file.file_name().display()), fs::read(file.path()).unwrap());
    }
    let stored = sandbox.run(JOIN, "state state --output /join-state=csv:-").exits(0);
    assert_eq!(
        stored.stdout,
        "hit_id,hit_time,hit_payload,show_time,click_time\n\
         clicked,1000,/shoes,1001,\n\
         never-shown,1005,/socks,,\n\
         shown,1002,/hats,1003,\n"
    );
    let run =
        "run --input hit=hit.csv --input action=action.csv --output joined_action=csv:out/ --state state";
    sandbox.run(JOIN, run).exits(0).says("4 rows in, 3 out");
    assert_eq!(sandbox.csv_rows("out"), SAMPLE_JOINED);
}
