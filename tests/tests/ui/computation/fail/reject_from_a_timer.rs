use flow_runtime::prelude::*;

#[computation(id = "count")]
fn on_timer(_: Timer) -> Result<(), Reject> {
    Ok(())
}

fn main() {}
