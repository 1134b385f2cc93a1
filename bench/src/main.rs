//! The `weirline` command. It uses nothing but the engine's public API.

mod args;
mod bench;
mod profile;
mod report;
mod run;
mod sample;
mod soak;
mod study;
mod trace;
mod watch;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::{CommandFactory, Parser};

/// Threads free what others allocated, which mimalloc does well.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// An event-time stream engine: benchmarks, backpressure studies and queries over event files.
#[derive(Parser)]
#[command(name = "weirline", version)]
enum Command {
    Bench(Box<bench::BenchArgs>),
    Trace(trace::TraceArgs),
    Run(Box<run::RunArgs>),
    Profile(Box<profile::ProfileArgs>),
    Study(study::StudyArgs),
    Sample(sample::SampleArgs),
    Soak(soak::SoakArgs),
    /// Print a script that completes this command in a shell
    #[command(after_help = "Example:\n  source <(weirline completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Bench(args) => bench::main(&args),
        Command::Trace(args) => trace::main(&args),
        Command::Run(args) => run::main(&args),
        Command::Profile(args) => profile::main(&args),
        Command::Study(args) => study::main(&args),
        Command::Sample(args) => sample::main(&args),
        Command::Soak(args) => soak::main(&args),
        Command::Completions { shell } => completions(shell),
    };
    match result {
        Err(error) if !is_closed_pipe(&error) => {
            run::messages::notice(format!("error: {error:#}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // The generator panics if it cannot write, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "weirline", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let io = error.chain().find_map(|cause| cause.downcast_ref::<io::Error>());
    io.is_some_and(|io| io.kind() == io::ErrorKind::BrokenPipe)
}
