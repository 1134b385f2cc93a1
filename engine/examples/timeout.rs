//! Raises an alert when a device has sent no heartbeat for 30 seconds of event time.

use weirline::{
    BoxError, Context, END_OF_TIME, Job, KeyedFunction, Timer, Watermarks, secs, source,
};

const TIMEOUT: i64 = 30_000;

struct Heartbeat {
    device: &'static str,
    at: i64,
}

struct Watchdog;

impl KeyedFunction<&'static str, Heartbeat> for Watchdog {
    /// The time of the last heartbeat.
    type State = i64;
    /// The device, and when it was last heard.
    type Output = (&'static str, i64);

    fn on_record(
        &self,
        beat: Heartbeat,
        last: &mut Option<i64>,
        cx: &mut Context<&'static str, Self::Output>,
    ) {
        *last = Some(beat.at);
        cx.reset_timer(Timer::Event(beat.at + TIMEOUT));
    }

    fn on_timer(
        &self,
        _: Timer,
        last: &mut Option<i64>,
        cx: &mut Context<&'static str, Self::Output>,
    ) {
        // The end of input fires every timer, which says nothing about the devices.
        if let Some(last) = last.take().filter(|_| cx.watermark() < END_OF_TIME) {
            cx.emit((*cx.key(), last));
        }
    }
}

fn main() -> Result<(), BoxError> {
    let beats = [("pump", 0), ("fan", 1), ("fan", 27), ("pump", 25), ("fan", 52), ("fan", 75)]
        .map(|(device, second)| Heartbeat { device, at: second * 1000 });

    let job = Job::new();
    let alerts = job
        .read([source::iter(beats)], Watermarks::bounded(|beat: &Heartbeat| beat.at, secs(5)))
        .key_by(|beat| beat.device)
        .in_time_order()
        .process(Watchdog)
        .collect();
    job.run()?;

    let alerts = alerts.take();
    for (device, last) in &alerts {
        println!("{device} has been silent since second {}", last / 1000);
    }
    assert_eq!(alerts, [("pump", 25_000)]);
    Ok(())
}
