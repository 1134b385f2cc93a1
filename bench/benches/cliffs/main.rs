//! Jobs whose time or memory could grow much faster than their work.
//!
//! `cargo bench --bench cliffs [-- NAME...]` runs the cases whose names contain any NAME.

mod memory;
mod records;
mod time;

use cap::Cap;
use mimalloc::MiMalloc;

/// It counts the bytes that are in use.
#[global_allocator]
static ALLOCATOR: Cap<MiMalloc> = Cap::new(MiMalloc, usize::MAX);

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|part| name.contains(part));

    println!("| case | seconds before | seconds after | ratio |\n| --- | ---: | ---: | ---: |");
    for case in time::ALL.iter().filter(|case| is_wanted(case.name)) {
        let [before, after] = case.sizes.map(|size| case.seconds(size));
        println!("| {} | {before:.3} | {after:.3} | {:.1} |", case.name, after / before);
    }

    println!("\n| case | MB of heap in use |\n| --- | ---: |");
    for case in memory::ALL.iter().filter(|case| is_wanted(case.name)) {
        let bytes = case.bytes_in_use(&|| ALLOCATOR.allocated());
        println!("| {} | {:.1} |", case.name, bytes as f64 / 1e6);
    }
}
