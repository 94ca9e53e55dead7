//! The arguments, and the help that explains them.

use std::path::PathBuf;

/// A stateful stream pipeline, built with Flow for Rust
#[derive(clap::Parser)]
#[command(name = "app")]
pub(super) struct Arguments {
    #[command(subcommand)]
    pub command: Command,

    /// Use this YSON config in place of the one that is built in
    #[arg(long, global = true, value_name = "FILE", display_order = 100)]
    pub config: Option<PathBuf>,

    /// Show only warnings and errors
    #[arg(long, short, global = true, display_order = 101)]
    pub quiet: bool,
}

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Check the code against the spec, and show every problem at its line
    Check,
    /// Print the config, with the schemas of the code filled in
    Spec {
        /// How to print it
        #[arg(long, value_enum, default_value_t)]
        format: SpecFormat,
    },
    /// Print the pipeline as a Mermaid flowchart
    Graph,
}

#[derive(clap::ValueEnum, Clone, Copy, Default)]
pub(super) enum SpecFormat {
    #[default]
    Yson,
    Json,
}
