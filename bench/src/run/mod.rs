//! `weirline run`: the flags and the display of a query over event files.

mod execute;
pub mod inputs;
#[cfg(feature = "kafka")]
mod kafka;
pub mod messages;
mod options;
pub mod progress;
pub mod summary;
mod watch;

use anyhow::Result;
use weirline::files::Input;

pub use self::options::Args;
use self::{
    execute::{execute, progress},
    messages::{bad_usage, notice},
    options::{Follow, has_extension},
};

pub fn main(args: &Args) -> Result<()> {
    match args.input.files.iter().find_map(|path| path.to_str()?.strip_prefix("kafka://")) {
        #[cfg(feature = "kafka")]
        Some(address) => return kafka::main(args, address),
        #[cfg(not(feature = "kafka"))]
        Some(_) => bad_usage("this build cannot read Kafka; build it with --features kafka"),
        None if args.kafka_config.is_some() => bad_usage("--kafka-config needs a kafka:// input"),
        None => {}
    }
    let mut inputs = args.input.inputs()?;
    args.check_outputs()?;
    follow(args, &mut inputs);
    let (progress, is_live) = (progress(args, &mut inputs), inputs.iter().any(Input::is_live));
    execute(args, is_live, progress, |query, outputs| query.spawn(inputs, outputs))
}

/// Marks the inputs that `--follow` means. Archives do not grow.
fn follow(args: &Args, inputs: &mut [Input]) {
    let Some(which) = args.follow else { return };
    let files = inputs.iter_mut().zip(&args.input.files);
    let growing =
        files.filter(|(input, path)| input.is_file() && !has_extension(path, &["gz", "zst"]));
    let mut followed: Vec<_> = growing.collect();
    if which == Follow::Newest && followed.len() > 1 {
        followed
            .sort_by_cached_key(|(_, path)| path.metadata().and_then(|file| file.modified()).ok());
        followed.drain(..followed.len() - 1);
        notice(format!(
            "following {}, the newest; the others end (--follow=all follows each)",
            followed[0].0.name()
        ));
    }
    followed.into_iter().for_each(|(input, _)| *input = input.clone().follow());
}
