//! The `weirline` command. It uses nothing but the engine's public API.

mod args;
mod bench;

use std::{io, process::ExitCode};

use clap::Parser;

/// Threads free what others allocated, which mimalloc does well.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// An event-time stream engine: benchmarks, backpressure studies and queries over event files.
#[derive(Parser)]
#[command(name = "weirline", version)]
enum Command {
    Bench(bench::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Bench(args) => bench::main(&args),
    };
    match result {
        Err(error) if !is_closed_pipe(&error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let io = error.chain().find_map(|cause| cause.downcast_ref::<io::Error>());
    io.is_some_and(|io| io.kind() == io::ErrorKind::BrokenPipe)
}
