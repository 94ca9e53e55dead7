//! The Nexmark queries, each a pipeline of its own: `nexmark q5 run --input bid=bid.csv --output answer=out/`.
//!
//! Times are Unix milliseconds, and a row is less than 4 s out of order.

use flow_runtime::aggregate::{ArgMax, Count, Distinct, Max, Min, Sum, Top};
use flow_runtime::prelude::*;

mod bands;
mod q0;
mod q1;
mod q11;
mod q13;
mod q14;
mod q15;
mod q16;
mod q17;
mod q18;
mod q19;
mod q2;
mod q20;
mod q21;
mod q22;
mod q3;
mod q4;
mod q5;
mod q7;
mod q8;
mod q9;

flow_runtime::main!(
    pipelines = [q0, q1, q2, q3, q4, q5, q7, q8, q9, q11, q13, q14, q15, q16, q17, q18, q19, q20, q21, q22]
);
