//! Traits decide what a parameter is, so its spelling does not matter.
#![deny(warnings)]

mod rows {
    #[derive(flow_runtime::FlowRow)]
    pub struct Hit<'a> {
        #[flow(column_type = "string")]
        pub hit_id: &'a str,
    }

    #[derive(flow_runtime::FlowRow)]
    pub struct Pending {
        pub count: u64,
    }
}

/// Without the prelude, and with names that the macro's output must not rely on.
mod handlers {
    use flow_runtime::computation;

    use crate::rows::{Hit, Pending};

    #[allow(dead_code)]
    struct Option;
    #[allow(dead_code)]
    struct Result;

    type Kept<'a> = flow_runtime::State<'a, Pending>;

    #[computation(id = "join", spec = "../specs/undeclared.yson")]
    fn check<'a>(_: flow_runtime::Message<'a, Hit<'a>>, mut kept: Kept<'_>) -> std::io::Result<()> {
        kept.clear();
        Ok(())
    }

    #[computation(id = "join", spec = "../specs/undeclared.yson")]
    #[computation(id = "elsewhere", spec = false)]
    pub fn r#type(#[flow(timer = "timer")] _timer: flow_runtime::Timer<Hit>) {}

    #[computation(id = "ask", spec = false, concurrency = 2, timeout = "1500ms")]
    #[computation(id = "ask_again", spec = false)]
    pub async fn ask(
        hit: flow_runtime::Message<Hit>,
        _: flow_runtime::Epoch,
    ) -> std::result::Result<(), Box<dyn std::error::Error>> {
        if hit.hit_id.parse::<u64>()? == 0 {
            return Err(Box::new(std::fmt::Error));
        }
        std::future::ready(Ok(())).await
    }

    #[computation(id = "nothing", spec = false)]
    async fn nothing(_: flow_runtime::Record<Hit>) {}

    macro_rules! handler {
        ($name:ident, $row:ty) => {
            #[computation(id = "join", spec = "../specs/undeclared.yson")]
            fn $name(rows: flow_runtime::Batch<$row>, mut kept: flow_runtime::PerRow<Kept>) {
                rows.iter().for_each(|row| kept.of(row).clear());
            }
        };
    }

    handler!(from_a_macro, Hit);
}

fn main() {
    #[flow_runtime::computation(id = "join", spec = "../specs/undeclared.yson")]
    fn in_a_function(_hit: flow_runtime::Message<rows::Hit>, _epoch: flow_runtime::Epoch) {}
}
