//! Queries and profiles through the library's own API.

use weirline::{Firing, Window, files::Input, millis};
use weirline_query::{Error, Query, Reading, Unit, Value, profile::Profiler};

fn input(text: &'static str) -> Vec<Input> {
    vec![Input::reader("orders", text.as_bytes())]
}

fn reading() -> Reading {
    let mut reading = Reading::new("t");
    reading.unit = Some(Unit::Ms);
    reading
}

#[test]
fn results_are_typed() {
    let mut query = Query::new(reading(), "tumbling:10ms".parse().unwrap());
    query.reading.keys = vec!["k".into(), "l".into()];
    query.measures = ["count", "sum:v", "mean:v", "max:w"].map(|it| it.parse().unwrap()).into();
    query.max_delay = Some(millis(0));
    let text = "t,k,l,v,w\n1,\"a,b\",c,1,\n2,\"a,b\",c,2,\n15,d,,0.1,7\n3,d,,1,1\n";
    let (results, summary) = query.collect(input(text)).unwrap();

    assert_eq!((summary.rows, summary.late, results.len()), (4, 1, 2));
    let first = &results[0];
    assert_eq!(first.keys, ["a,b", "c"]);
    assert_eq!((first.window, first.firing), (Window { start: 0, end: 10 }, Firing::OnTime));
    let values = [Value::Count(2), Value::Number(3.into()), Value::Float(1.5), Value::Missing];
    assert_eq!(first.values, values);
    let Value::Number(sum) = &results[1].values[1] else { panic!("a sum is exact") };
    assert_eq!((sum.to_string().as_str(), sum.to_i64()), ("0.1", None));
}

#[test]
fn a_bad_row_is_an_error_with_its_line() {
    let query = Query::new(reading(), "day".parse().unwrap());
    let Err(Error::Job(weirline::Error::Failed { cause, .. })) = query.collect(input("t\n1\nx\n"))
    else {
        panic!("the job fails");
    };
    assert_eq!(cause.downcast_ref::<weirline::files::FileError>().unwrap().line, Some(3));
}

#[test]
fn a_profile_gives_the_delay_that_loses_nothing() {
    let profile = Profiler::new(reading()).run(&input("t\n10\n30\n23\n"), |_| {}).unwrap();
    assert_eq!((profile.rows, profile.behind, profile.span), (3, 1, Some((10, 30))));
    assert_eq!(profile.delays.last().map(|loss| (loss.max_delay_ms, loss.lost)), Some((7, 0)));
}
