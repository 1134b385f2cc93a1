//! Groups each visitor's clicks into sessions, which end after 30 minutes without one.

use weirline::{BoxError, Job, Sessions, Watermarks, minutes, source};

#[derive(Clone)]
struct Click {
    visitor: u32,
    minute: i64,
    page: &'static str,
}

fn main() -> Result<(), BoxError> {
    let clicks = [
        (1, 0, "home"),
        (2, 4, "home"),
        (1, 9, "cart"),
        (1, 6, "shoes"), // Out of order, but within the bound.
        (2, 50, "hats"),
        (1, 120, "orders"),
        (2, 7, "help"), // Long after its session fired.
    ]
    .map(|(visitor, minute, page)| Click { visitor, minute, page });

    let job = Job::new();
    let watermarks = Watermarks::bounded(|click: &Click| click.minute * 60_000, minutes(5));
    let mut sessions = job
        .read([source::iter(clicks)], watermarks)
        .key_by(|click| click.visitor)
        .in_time_order()
        .window(Sessions::with_gap(minutes(30)));
    let late = sessions.late().map(|late| late.record.page).collect();
    let paths = sessions
        .apply(|clicks| Vec::from_iter(clicks.iter().map(|click| click.page)).join(" > "))
        .ordered()
        .collect();
    job.run()?;

    let (paths, late) = (paths.take(), late.take());
    for path in &paths {
        println!("visitor {} from minute {}: {}", path.key, path.window.start / 60_000, path.value);
    }
    println!("late: {late:?}");
    assert_eq!((paths[1].value.as_str(), late), ("home > shoes > cart", vec!["help"]));
    Ok(())
}
