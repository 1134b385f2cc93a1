//! Feeds a job from a tokio task and reads its results in another, on a runtime of one thread.
//! The job has threads of its own, and nothing here blocks the runtime.
//!
//! Run it with `--features async`.

use weirline::{BoxError, Count, Job, Tumbling, Watermarks, secs};

struct Request {
    status: u16,
    at: i64,
}

async fn serve() -> Result<(), BoxError> {
    let job = Job::new();
    let (input, requests) = job.input(Watermarks::ascending(|request: &Request| request.at));
    let mut counts = requests
        .key_by(|request| request.status)
        .window(Tumbling::of(secs(40)))
        .aggregate(Count)
        .ordered()
        .results();
    let running = job.spawn()?;

    let handle = running.handle();
    let producer = tokio::spawn(async move {
        for at in 0..100_000 {
            // While the job is behind, this yields to other tasks.
            input.send_async(Request { status: if at % 50 == 0 { 500 } else { 200 }, at }).await?;
        }
        // As on shutdown: the open windows fire, marked partial.
        handle.drain();
        Ok::<_, BoxError>(())
    });

    let mut total = 0;
    while let Some(count) = counts.next_async().await {
        let second = count.window.start / 1000;
        println!("from {second:2} s, status {}: {:5} ({:?})", count.key, count.value, count.firing);
        total += count.value;
    }
    running.finished().await?;
    producer.await??;
    assert_eq!(total, 100_000);
    Ok(())
}

fn main() -> Result<(), BoxError> {
    tokio::runtime::Builder::new_current_thread().build()?.block_on(serve())
}
