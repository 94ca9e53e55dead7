//! Keeps the ids of each key, in the state that the variable `STATE` names, and emits those that are new.

use std::process::ExitCode;

use flow_runtime::aggregate::Distinct;
use flow_runtime::prelude::*;
use flow_runtime::{App, Handlers};

#[derive(FlowRow)]
struct Event {
    #[flow(event_time)]
    time: UnixTime,
    key: u64,
    id: u64,
}

#[derive(FlowRow)]
struct New {
    id: u64,
}

#[derive(FlowRow, Default)]
struct Ids {
    ids: Distinct<u64>,
}

#[derive(FlowRow, Default)]
struct WholeIds {
    ids: std::collections::BTreeSet<u64>,
}

macro_rules! states {
    ($($name:ident [$($ttl:tt)*] $ty:ty, |$state:ident, $id:ident| $is_new:expr;)*) => {$(
        #[computation(id = "keep", key = key)]
        fn $name(event: Message<Event>, #[flow(state = "kept", $($ttl)*)] mut $state: $ty, mut out: Output<New>) {
            let $id = event.id;
            if $is_new {
                out.emit(New { id: $id });
            }
        }
    )*};
}

states! {
    whole [] State<WholeIds>, |state, id| state.get_or_default().ids.insert(id);
    map [] MapState<u64, ()>, |map, id| map.insert(id, ()).is_none();
    map_with_ttl [ttl = "10s"] MapState<u64, ()>, |map, id| map.insert(id, ()).is_none();
    list [] ListState<u64>, |list, id| {
        list.push(id);
        true
    };
    distinct [] State<Ids>, |state, id| {
        let ids = &mut state.get_or_default().ids;
        let before = ids.get();
        ids.add(id);
        ids.get() > before
    };
}

fn main() -> ExitCode {
    let handlers = match std::env::var("STATE").as_deref() {
        Ok("State") => Handlers::new().with(whole),
        Ok("MapState") => Handlers::new().with(map),
        Ok("MapState with ttl") => Handlers::new().with(map_with_ttl),
        Ok("ListState") => Handlers::new().with(list),
        Ok("Distinct") => Handlers::new().with(distinct),
        _ => {
            eprintln!("set STATE to `State`, `MapState`, `MapState with ttl`, `ListState` or `Distinct`");
            return ExitCode::FAILURE;
        }
    };
    App::from_code().handlers(handlers).main()
}
