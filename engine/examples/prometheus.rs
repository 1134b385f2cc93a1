//! Serves a live job's figures to Prometheus for a minute. One of its two shops falls silent after
//! five seconds, which the diagnosis shows.
//!
//! ```text
//! cargo run -p weirline --example prometheus --features metrics
//! curl http://127.0.0.1:9464/metrics
//! ```

use std::{net::Ipv4Addr, thread};

use metrics_exporter_prometheus::PrometheusBuilder;
use weirline::{
    BoxError, Clock, Count, Job, SystemClock, Tumbling, Watermarks, millis, secs, source,
};

struct Order {
    shop: u32,
    placed_at: i64,
}

fn main() -> Result<(), BoxError> {
    // Without an address, the exporter would listen on every interface.
    PrometheusBuilder::new().with_http_listener((Ipv4Addr::LOCALHOST, 9464)).install()?;
    println!("serving http://127.0.0.1:9464/metrics");

    let ((steady, first), (fitful, second)) = (source::input(), source::input());
    let job = Job::new();
    job.read([first, second], Watermarks::bounded(|order: &Order| order.placed_at, millis(100)))
        .named("orders")
        .key_by(|order| order.shop)
        .window(Tumbling::of(secs(1)))
        .aggregate(Count)
        .named("orders-by-shop")
        .for_each(drop);
    let running = job.spawn()?;

    for second in 0..60 {
        for _ in 0..100 {
            steady.send(Order { shop: 0, placed_at: SystemClock.now() })?;
            if second < 5 {
                fitful.send(Order { shop: 1, placed_at: SystemClock.now() })?;
            }
            thread::sleep(millis(10));
        }
        running.record_metrics("shop");
        println!("{}", running.diagnosis());
    }
    running.drain();
    running.join()?;
    Ok(())
}
