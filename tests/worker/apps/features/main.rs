//! Pipelines that use what no example does. The variable `FEATURE` chooses one.

mod calls;
mod collections;
mod kinds;
mod ordered;
mod windows;

use std::process::ExitCode;

use flow_runtime::App;

fn main() -> ExitCode {
    let handlers = match std::env::var("FEATURE").unwrap().as_str() {
        "kinds" => return App::new("kinds.yson", include_str!("kinds.yson")).handlers(kinds::all()).main(),
        "alarms" => kinds::alarms(),
        "calls" => calls::all(),
        "collections" => collections::all(),
        "ordered" => ordered::all(),
        "windows" => windows::all(),
        other => panic!("there is no feature `{other}`"),
    };
    App::from_code().handlers(handlers).main()
}
