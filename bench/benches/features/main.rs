//! Times each feature through the public API, on a small input and on ten times as much.
//!
//! `cargo bench --bench features [-- NAME...]` runs the cases whose names contain any NAME.
//! Every case checks its answer.

mod auctions;
mod cases;
mod keyed;
mod records;
mod timing;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|part| name.contains(part));
    println!("| case | records | M/s | M/s at a tenth |\n| --- | ---: | ---: | ---: |");
    for &(name, records, run) in
        cases::ALL.iter().chain(keyed::ALL).chain(auctions::ALL).filter(|case| is_wanted(case.0))
    {
        let [small, large] =
            [records / 10, records].map(|records| records as f64 / run(records) / 1e6);
        println!("| {name} | {records} | {large:.1} | {small:.1} |");
    }
    if is_wanted("ten records") {
        let mut seconds: Vec<_> = (0..101).map(|_| cases::plain(10)).collect();
        seconds.sort_by(f64::total_cmp);
        println!("\nA job of ten records takes a median of {:.2} ms.", seconds[50] * 1e3);
    }
    if is_wanted("quiet stream") {
        for (name, [median, most]) in ["timer", "pair"].iter().zip(keyed::quiet_latencies()) {
            println!(
                "On a quiet stream a {name} takes a median of {median:.2?}, and at most {most:.2?}."
            );
        }
    }
}
