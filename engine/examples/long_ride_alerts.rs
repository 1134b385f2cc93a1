//! Raises an alert for each taxi ride that has not ended two hours after its start.

mod taxi;

use taxi::{HOUR, RideEvent};
use weirline::{BoxError, Either, Job, Watermarks, minutes, source};

fn main() -> Result<(), BoxError> {
    let job = Job::new();
    let watermarks = Watermarks::bounded(|event: &RideEvent| event.at, minutes(1));
    let (starts, ends) = job
        .read([source::collection(taxi::ride_events())], watermarks)
        .split(|event| if event.is_start { Either::Left(event) } else { Either::Right(event) });
    // A start comes out with no end once the watermark shows that none can come in time.
    let alerts = starts
        .key_by(|start| start.ride)
        .connect(ends.key_by(|end| end.ride))
        .left_interval_join(minutes(0)..=minutes(120), |start, end| {
            end.is_none().then_some(start.ride)
        })
        .flat_map(|alert| alert)
        .collect();
    job.run()?;

    let mut alerts = alerts.take();
    alerts.sort();
    println!("these rides took over two hours: {alerts:?}");

    let (mut expected, events) = (Vec::new(), taxi::ride_events());
    for start in events.iter().filter(|event| event.is_start) {
        let end = events.iter().find(|event| event.ride == start.ride && !event.is_start);
        if end.is_none_or(|end| end.at - start.at > 2 * HOUR) {
            expected.push(start.ride);
        }
    }
    expected.sort();
    assert_eq!(alerts, expected);
    Ok(())
}
