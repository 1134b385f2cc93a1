//! Joins each order to the payments that follow it within 15 minutes.

use weirline::{BoxError, Job, Watermarks, minutes, source};

const MINUTE: i64 = 60_000;

#[derive(Clone)]
struct Order {
    id: u32,
    at: i64,
    item: &'static str,
}

#[derive(Clone)]
struct Payment {
    order: u32,
    at: i64,
    cents: u64,
}

fn main() -> Result<(), BoxError> {
    let orders = [(1, 0, "kettle"), (2, 3, "lamp"), (3, 5, "rug")]
        .map(|(id, minute, item)| Order { id, at: minute * MINUTE, item });
    // The lamp is paid for too late.
    let payments = [(3, 6, 9900), (1, 15, 2450), (2, 40, 1800)]
        .map(|(order, minute, cents)| Payment { order, at: minute * MINUTE, cents });

    let job = Job::new();
    let orders = job
        .read([source::iter(orders)], Watermarks::ascending(|order: &Order| order.at))
        .key_by(|order| order.id);
    let payments = job
        .read([source::iter(payments)], Watermarks::bounded(|paid: &Payment| paid.at, minutes(1)))
        .key_by(|payment| payment.order);
    let paid = orders
        .connect(payments)
        .interval_join(0..=15 * MINUTE, |order, payment| (order.item, payment.cents))
        .collect();
    job.run()?;

    let mut paid = paid.take();
    paid.sort();
    for (item, cents) in &paid {
        println!("{item}: {cents} cents");
    }
    assert_eq!(paid, [("kettle", 2450), ("rug", 9900)]);
    Ok(())
}
