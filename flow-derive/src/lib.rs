//! The macros of Flow for Rust. Use them through `flow-runtime`.

mod attribute;
mod computation;
mod main_macro;
mod merge;
mod row;
mod runtime_path;
mod spec_file;
mod tokens;

use proc_macro::TokenStream;

#[doc = include_str!("row/reference.md")]
#[proc_macro_derive(FlowRow, attributes(flow))]
pub fn derive_flow_row(input: TokenStream) -> TokenStream {
    row::derive(&syn::parse_macro_input!(input)).into()
}

/// Implements `Merge` for a struct, field by field.
#[proc_macro_derive(Merge)]
pub fn derive_merge(input: TokenStream) -> TokenStream {
    merge::derive(&syn::parse_macro_input!(input)).into()
}

/// Makes a function a handler of a computation.
///
/// The first parameter says what calls the function: a `Message`, `Closed`, `Late`, `Timer`, `Record`, `Batch` or
/// `Visit`. The others, in any order, say what it needs: `Window`, `State`, `MapState`, `ListState`, `Lookup`,
/// `Output`, `Timers`, `Params`, `DynamicParams`, `Resource`, `Epoch` or `PerRow`. It returns `()`, `Result<(), Reject>`, or `Result<(), E>` with `E: Display`.
/// Functions that share an id are one
/// computation, and a function with several of these attributes serves several.
///
/// | Key | Meaning |
/// |---|---|
/// | `id = "join"` | The computation's id. Required. |
/// | `key = user`, `key = (user, page)`, `key = ()` | The fields that a `Message` or `Batch` handler's rows are grouped by. With no `key` and no spec file, the handler is a stateless map. |
/// | `tumbling = "1m"` | Gives the computation windows of that length. With `zone = "Europe/Paris"` they follow that zone's clock. |
/// | `sliding = "1m", every = "10s"` | Gives it windows that overlap. |
/// | `session = "30m"` | Gives it windows of the rows that are at most that far apart. |
/// | `ordered`, `ordered = [weather, flight]` | Gives each key its messages and timers in event-time order. At equal times, streams go as listed, or else by name. |
/// | `concurrency = 200` | On an `async fn`: how many calls of the computation may be in flight at once. The default is 64. |
/// | `timeout = "2s"` | On an `async fn`: a call that takes longer fails the run. By default there is no limit. |
/// | `spec = "join.yson"` | The spec file to check it against, from this source file. By default, `pipeline.yson` beside `Cargo.toml`, if there is one. |
/// | `spec = false` | No checks until the program starts. For libraries and tests. |
/// | `optional` | Leaves the handler out when the program runs with a spec that lacks the id. |
///
/// On a parameter, `#[flow(stream = "…")]`, `state`, `timer` or `resource` says what it stands for, in place of what
/// its type names. `#[flow(wall_clock)]` makes `Timers` follow the clock rather than event time.
/// `#[flow(ttl = "24h")]` makes a state's value, or each of its entries, expire that long after its latest write.
#[proc_macro_attribute]
pub fn computation(arguments: TokenStream, item: TokenStream) -> TokenStream {
    computation::computation(arguments.into(), item.into()).into()
}

/// Writes `fn main`: the command line, with every handler of the program. A spec file is embedded; with none, the
/// spec comes from the handlers.
///
/// | Key | Meaning |
/// |---|---|
/// | `spec = "join.yson"` | The spec, from this source file. By default, `pipeline.yson` beside `Cargo.toml`, if there is one. |
/// | `pipelines = [orders, refunds]` | Makes the handlers of each of these modules a pipeline of its own, which the program's first argument chooses. |
/// | `allocator = false` | Leaves the global allocator to you. By default it is mimalloc. |
#[proc_macro]
pub fn main(arguments: TokenStream) -> TokenStream {
    main_macro::main(arguments.into()).into()
}
