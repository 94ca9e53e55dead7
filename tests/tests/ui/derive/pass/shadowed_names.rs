//! The derive's output depends on no name in the user's module.
#![no_implicit_prelude]
#![deny(warnings)]
#![allow(dead_code, non_camel_case_types)]

struct Option;
struct Result;
struct Some;
struct None;
struct Ok;
struct Err;
struct Default;
struct bool;
struct str;
struct usize;
mod core {}
mod std {}

#[derive(::flow_runtime::FlowRow)]
enum Value {
    Reader,
    Builder,
    TYPE,
}

#[derive(::flow_runtime::FlowRow)]
struct Reader(u8);

#[derive(::flow_runtime::FlowRow)]
struct Builder {
    #[flow(default)]
    row: u8,
    value: Value,
    reader: Reader,
}

fn main() {}
