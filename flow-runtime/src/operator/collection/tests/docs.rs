//! The code of `docs/state.md`.

use flow_runtime::prelude::*;

use crate::Handlers;
use crate::operator::tests::assert_shows;
use crate::testing::TestPipeline;

#[test]
fn the_page_shows_this_code() {
    assert_shows(include_str!("../../../../../docs/state.md"), include_str!("docs.rs"));
}

#[derive(FlowRow)]
struct View<'a> {
    #[flow(event_time)]
    time: UnixTime,
    user: u64,
    page: &'a str,
}

#[derive(FlowRow, Debug, PartialEq)]
struct Habit {
    user: u64,
    views: u64,
    recent: Vec<String>,
}

#[computation(id = "habits", key = user)]
fn on_view(
    view: Message<View>,
    #[flow(state = "views", ttl = "7d")] mut views: MapState<String, u64>,
    #[flow(state = "recent")] mut recent: ListState<String>,
    mut out: Output<Habit>,
) {
    let count = views.get_or_default(view.page);
    *count += 1;
    recent.push(view.page.to_owned());
    if recent.len() > 3 {
        recent.pop_front();
    }
    out.emit(Habit { user: view.user, views: *count, recent: recent.iter().cloned().collect() });
}

#[test]
fn views_are_counted_by_page_and_the_last_three_are_kept() {
    let mut test = TestPipeline::new(Handlers::new().with(on_view));
    test.push(["/a", "/b", "/c", "/a"].map(|page| View { time: UnixTime::from_secs(10), user: 1, page }));
    let recent = ["/b", "/c", "/a"].map(String::from).to_vec();
    assert_eq!(test.output::<Habit>()[3], Habit { user: 1, views: 2, recent: recent.clone() });
    assert_eq!(test.map_of::<String, u64>("views", 1_u64)["/a"], 2);
    test.advance_watermark(10 + 7 * 86_400);
    assert!(test.map_of::<String, u64>("views", 1_u64).is_empty());
    assert_eq!(test.list_of::<String>("recent", 1_u64), recent);
}
