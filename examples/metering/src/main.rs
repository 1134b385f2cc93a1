//! `DATABASE_URL=postgres://… metering STATE_FOLDER [ADDRESS]`

use std::{env, path::Path, process::ExitCode};

use metering::Meter;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use weirline::{BoxError, SystemClock};

const USAGE: &str = "usage: DATABASE_URL=postgres://… metering STATE_FOLDER [ADDRESS]";

fn main() -> ExitCode {
    let Err(error) = serve() else { return ExitCode::SUCCESS };
    eprintln!("{error}");
    ExitCode::FAILURE
}

#[tokio::main(flavor = "current_thread")]
async fn serve() -> Result<(), BoxError> {
    let database = env::var("DATABASE_URL").map_err(|_| USAGE)?.parse()?;
    let state = env::args().nth(1).filter(|state| !state.starts_with('-')).ok_or(USAGE)?;
    let address = env::args().nth(2).unwrap_or("127.0.0.1:8080".into());
    let meter = Meter::start(Path::new(&state), database, SystemClock)?;
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let shutdown = async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let listener = TcpListener::bind(&address).await;
    let listener = listener.map_err(|error| format!("cannot listen on {address}: {error}"))?;
    eprintln!("listening on {}", listener.local_addr()?);
    meter.serve(listener, shutdown).await
}
