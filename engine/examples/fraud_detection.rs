//! Flags a payment of over $500 that comes within a minute of one of under $1, with none between:
//! a thief tries a card before using it.

use weirline::{BoxError, Job, Watermarks, minutes, source};

const SMALL: u32 = 100;
const LARGE: u32 = 50_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Payment {
    at: i64,
    account: u8,
    cents: u32,
}

fn main() -> Result<(), BoxError> {
    let mut random = fastrand::Rng::with_seed(1);
    let payments = Vec::from_iter((0..2000).map(|number| {
        let most = [2 * SMALL, LARGE, 2 * LARGE][random.usize(..3)];
        Payment { at: number * 5000, account: random.u8(..10), cents: random.u32(..most) }
    }));

    let job = Job::new();
    let alerts = job
        .read([source::collection(payments.clone())], Watermarks::ascending(|p: &Payment| p.at))
        .key_by(|payment| payment.account)
        .time_to_live(minutes(1))
        .process_with(|payment, last_was_small: &mut Option<()>, cx| {
            if last_was_small.is_some() && payment.cents > LARGE {
                cx.emit(payment);
            }
            *last_was_small = (payment.cents < SMALL).then_some(());
        })
        .collect();
    job.run()?;

    let mut alerts = alerts.take();
    alerts.sort();
    println!("{} payments look like fraud, the first being {:?}", alerts.len(), alerts[0]);

    let (mut previous, mut expected) = ([None::<Payment>; 10], Vec::new());
    for payment in payments {
        let last = previous[payment.account as usize].replace(payment);
        let was_tried =
            last.is_some_and(|last| last.cents < SMALL && payment.at - last.at <= 60_000);
        if was_tried && payment.cents > LARGE {
            expected.push(payment);
        }
    }
    assert_eq!(alerts, expected);
    Ok(())
}
