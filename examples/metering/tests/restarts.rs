//! The service over HTTP, against the PostgreSQL server that `with-postgres` starts.

use std::{
    collections::BTreeMap,
    env,
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    path::Path,
    process::Command,
    sync::Mutex,
    thread::{self, JoinHandle},
    time::Instant,
};

use metering::Meter;
use postgres::{Config, NoTls};
use tokio::{net::TcpListener, runtime, sync::oneshot};
use weirline::{Clock, ManualClock, millis, secs};

const MINUTE: i64 = 60_000;
const START: i64 = 28_000_000 * MINUTE;

/// Units by customer and the start of the minute.
type Totals = BTreeMap<(String, i64), i64>;

/// One test at a time has the server, since one of them stops it.
static SERVER: Mutex<()> = Mutex::new(());

fn database() -> Config {
    env::var("DATABASE_CTL").expect("run this test under with-postgres");
    env::var("DATABASE_URL").unwrap().parse().unwrap()
}

fn control_database(order: &str) {
    assert!(Command::new(env::var("DATABASE_CTL").unwrap()).arg(order).status().unwrap().success());
}

/// Waits until the table has as many rows as `expected`, and compares them.
#[track_caller]
fn assert_table(database: Config, expected: &Totals) {
    let query = "SELECT customer, (extract(epoch FROM minute) * 1000)::bigint, units FROM usage";
    let (mut client, start) = (database.connect(NoTls).unwrap(), Instant::now());
    loop {
        let rows = client.query(query, &[]).unwrap();
        if rows.len() >= expected.len() || start.elapsed() > secs(120) {
            let totals = rows.iter().map(|row| ((row.get(0), row.get(1)), row.get(2)));
            return assert_eq!(&Totals::from_iter(totals), expected);
        }
        thread::sleep(millis(10));
    }
}

struct Deployment {
    address: SocketAddr,
    /// True to stop in good order, and false to be cut off with no last checkpoint.
    end: oneshot::Sender<bool>,
    thread: JoinHandle<()>,
}

impl Deployment {
    fn start(state: &Path, database: Config, clock: &ManualClock) -> Self {
        let meter = Meter::start(state, database, clock.clone()).unwrap();
        let runtime = runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        let ((end, ending), (stop, stopping)) = (oneshot::channel(), oneshot::channel());
        let serve = async move {
            let mut serving = Box::pin(meter.serve(listener, async { _ = stopping.await }));
            tokio::select! {
                result = &mut serving => panic!("the service ended by itself: {result:?}"),
                is_orderly = ending => if is_orderly == Ok(true) {
                    stop.send(()).unwrap();
                    serving.await.unwrap();
                },
            }
        };
        Self { address, end, thread: thread::spawn(move || runtime.block_on(serve)) }
    }

    fn end(self, is_orderly: bool) {
        self.end.send(is_orderly).unwrap();
        self.thread.join().unwrap();
    }
}

/// The status of the answer, if there is one.
fn post(address: SocketAddr, body: &str) -> Option<u16> {
    let (mut socket, mut answer) = (TcpStream::connect(address).ok()?, String::new());
    socket.set_read_timeout(Some(secs(60))).ok()?;
    let head = "POST /usage HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\
                content-type: application/json";
    let request = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    socket.write_all(request.as_bytes()).ok()?;
    socket.read_to_string(&mut answer).ok()?;
    answer.split(' ').nth(1)?.parse().ok()
}

const CUSTOMERS: [&str; 4] = ["acme", "zoë", "x'); DROP TABLE usage; --", "globex"];

/// Has eight clients each send `requests`, or as many as are acknowledged, and adds those to
/// `totals`. Calls `meanwhile` once all have had an answer.
fn use_up(
    address: SocketAddr,
    (requests, now): (i64, i64),
    totals: &mut Totals,
    meanwhile: impl FnOnce(),
) {
    let (answered, answers) = std::sync::mpsc::channel();
    let client = |number: usize| {
        let (customer, answered) = (CUSTOMERS[number % CUSTOMERS.len()], answered.clone());
        thread::spawn(move || {
            let body = |units| format!(r#"{{"customer": "{customer}", "units": {units}}}"#);
            let sent = (1..=requests).take_while(|&units| post(address, &body(units)) == Some(204));
            (
                customer,
                sent.inspect(|&units| _ = (units == 1).then(|| answered.send(()))).sum::<i64>(),
            )
        })
    };
    let clients = Vec::from_iter((0..8).map(client));
    (0..8).for_each(|_| answers.recv_timeout(secs(120)).unwrap());
    meanwhile();
    for (customer, units) in clients.into_iter().map(|client| client.join().unwrap()) {
        *totals.entry((customer.into(), now / MINUTE * MINUTE)).or_default() += units;
    }
}

#[test]
#[ignore = "needs with-postgres"]
fn totals_are_exact_across_a_redeploy_a_crash_and_a_database_restart() {
    let (folder, clock) = (tempfile::tempdir().unwrap(), ManualClock::at(START + 1000));
    let deploy = || Deployment::start(folder.path(), database(), &clock);
    let (_server, mut totals) = (SERVER.lock(), Totals::new());

    // A redeploy in mid-minute, with requests in flight.
    let first = deploy();
    for bad in [r#"{"customer": "\u0000", "units": 1}"#, r#"{"customer": "a", "units": -1}"#] {
        assert_eq!(post(first.address, bad), Some(422));
    }
    use_up(first.address, (1_000_000, clock.now()), &mut totals, || first.end(true));
    clock.set(START + 30_000);
    let second = deploy();
    use_up(second.address, (5, clock.now()), &mut totals, || ());
    // With no request at all, the clock closes the minute.
    clock.set(START + MINUTE);
    assert_table(database(), &totals);

    // A minute ends while the database is down, and requests are still taken.
    use_up(second.address, (3, clock.now()), &mut totals, || control_database("stop"));
    clock.set(START + 2 * MINUTE);
    let closed = totals.clone();
    use_up(second.address, (4, clock.now()), &mut totals, || ());
    assert_eq!(totals[&("acme".into(), START + 2 * MINUTE)], 20);
    control_database("start");
    assert_table(database(), &closed);

    // The service crashes with one minute waiting for the database and another open.
    control_database("stop");
    clock.set(START + 3 * MINUTE);
    use_up(second.address, (2, clock.now()), &mut totals, || ());
    second.end(false);
    control_database("start");
    let third = deploy();
    use_up(third.address, (6, clock.now()), &mut totals, || ());
    clock.set(START + 4 * MINUTE);
    assert_table(database(), &totals);
    assert_eq!(totals.len(), 4 * CUSTOMERS.len());
    third.end(true);
}

#[test]
#[ignore = "needs with-postgres"]
fn a_role_that_may_not_create_the_table_is_refused_until_it_is_given_one() {
    let (folder, clock) = (tempfile::tempdir().unwrap(), ManualClock::at(START));
    let (_server, mut owner) = (SERVER.lock(), database());
    let mut client = owner.connect(NoTls).unwrap();
    client.batch_execute("CREATE ROLE plain LOGIN PASSWORD 'plain'").unwrap();
    client.batch_execute("CREATE DATABASE locked").unwrap();
    let mut client = owner.dbname("locked").connect(NoTls).unwrap();
    client.batch_execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC").unwrap();
    let mut plain = owner.clone();
    plain.user("plain").password("plain");
    let refusal = || Meter::start(folder.path(), plain.clone(), clock.clone()).err().unwrap();
    assert!(refusal().to_string().contains("permission denied for schema public"));

    drop(Meter::start(folder.path(), owner.clone(), clock.clone()).unwrap());
    assert!(refusal().to_string().contains("permission denied for table usage"));

    client.batch_execute("GRANT INSERT ON usage TO plain").unwrap();
    let (service, mut totals) = (Deployment::start(folder.path(), plain, &clock), Totals::new());
    use_up(service.address, (2, clock.now()), &mut totals, || ());
    clock.set(START + MINUTE);
    assert_table(owner, &totals);
    service.end(true);
}

#[test]
fn requests_are_answered_while_the_server_is_frozen() {
    // As with a frozen server, the system accepts connections and nothing is ever said on them.
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut database = Config::new();
    database.host("127.0.0.1").port(server.local_addr().unwrap().port()).user("metering");
    let (folder, clock) = (tempfile::tempdir().unwrap(), ManualClock::at(START));
    let service = Deployment::start(folder.path(), database, &clock);
    for minute in 1..5 {
        assert_eq!(post(service.address, r#"{"customer": "acme", "units": 1}"#), Some(204));
        clock.set(START + minute * MINUTE);
    }
    service.end(true);
}
