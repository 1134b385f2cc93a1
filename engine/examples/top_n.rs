//! The three most viewed pages of the last minute, every 30 seconds, in two keyed stages.

use weirline::{
    BoxError, Count, Job, Sliding, TopN, Tumbling, Watermarks, Windowed, millis, secs, source,
};

struct View {
    page: i64,
    at: i64,
}

fn main() -> Result<(), BoxError> {
    // Two minutes of views, in which the favourite page changes.
    let views = (0..12_000).map(|n| View { page: (n % 7) * (n % 11) % 5 + n / 4000, at: n * 10 });

    let job = Job::new();
    let charts = job
        .read([source::collection(views)], Watermarks::ascending(|view: &View| view.at))
        .key_by(|view| view.page)
        .window(Sliding::of(secs(60), secs(30)))
        .aggregate(Count)
        // A window's results all have the time of its last millisecond, and are ahead of the
        // watermark that fired them. So a window of 1 ms gathers them, and fires with no delay.
        .key_by(|count| count.window)
        .window(Tumbling::of(millis(1)))
        .aggregate(TopN::of(3, |c: &Windowed<i64, u64>| c.value, |c| (c.key, c.value)))
        .ordered()
        .collect();
    job.run()?;

    let charts = charts.take();
    for chart in &charts {
        println!("up to {:3} s, (page, views): {:?}", chart.key.end / 1000, chart.value);
    }
    assert_eq!(Vec::from_iter(charts.iter().map(|chart| chart.value[0].0)), [0, 0, 1, 2, 2]);
    Ok(())
}
