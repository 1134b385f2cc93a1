//! Averages each sensor's readings by the minute, fed from application threads.
//!
//! Each thread has a partition of its own, so one that falls behind holds the watermark back and
//! loses nothing. Clones of one handle would share a watermark.

use std::thread;

use weirline::{BoxError, Count, Job, Mean, Tumbling, Watermarks, minutes, secs, source};

struct Reading {
    sensor: &'static str,
    at: i64,
    celsius: f64,
}

fn main() -> Result<(), BoxError> {
    let sensors = [("cellar", 11.0), ("kitchen", 21.0), ("roof", 4.0)];
    let (inputs, partitions): (Vec<_>, Vec<_>) = sensors.iter().map(|_| source::input()).unzip();

    let job = Job::new();
    let averages = job
        .read(partitions, Watermarks::bounded(|reading: &Reading| reading.at, secs(5)))
        .key_by(|reading| reading.sensor)
        .window(Tumbling::of(minutes(1)))
        .aggregate((Count, Mean::of(|reading: &Reading| reading.celsius)))
        .ordered()
        .results();
    let running = job.spawn()?;

    for (input, (sensor, base)) in inputs.into_iter().zip(sensors) {
        thread::spawn(move || {
            for second in 0..180 {
                let reading =
                    Reading { sensor, at: second * 1000, celsius: base + second as f64 / 100.0 };
                if input.send(reading).is_err() {
                    return; // The job is over, and `join` says why.
                }
            }
            input.end();
        });
    }

    for average in averages {
        let (minute, (readings, mean)) = (average.window.start / 60_000, average.value);
        println!("minute {minute}  {:8} {mean:5.2} °C", average.key);
        assert_eq!(readings, 60);
    }
    running.join()?;
    Ok(())
}
