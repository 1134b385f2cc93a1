//! The `weirline` command.

fn main() {}
