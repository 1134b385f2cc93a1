//! Usage metering: `POST /usage` with `{"customer": "acme", "units": 3}`, and each customer's total
//! for each minute in PostgreSQL.
//!
//! A request is answered only when a checkpoint covers it, and a total is written only when a
//! checkpoint holds it. So the table has each acknowledged request exactly once, whenever the
//! service or the database restarts.

mod database;
mod table;

use std::{future::Future, path::Path};

use axum::{Json, Router, extract::State, http::StatusCode, routing::post};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use weirline::{
    BoxError, Checkpoints, Clock, Input, Job, Running, Sum, Tumbling, Watermarks, millis, minutes,
    secs,
};

use self::{database::Total, table::Table};

#[derive(Clone, Serialize, Deserialize)]
struct Usage {
    customer: String,
    units: u32,
}

/// The job, and the way into it.
pub struct Meter {
    input: Input<Usage>,
    running: Running,
}

impl Meter {
    /// Goes on from the checkpoints in `state`, once the deployment before has let go of them.
    /// Fails if the database answers that it will not take totals.
    pub fn start(
        state: &Path,
        database: postgres::Config,
        clock: impl Clock,
    ) -> Result<Self, BoxError> {
        let table = Table::connect(database)?;
        let checkpoints = Checkpoints::in_dir(state).every(millis(50)).wait_for_folder(secs(60));
        let job = Job::new().clock(clock).checkpoints(checkpoints);
        // Usage counts in the minute in which it arrives. So none is late, and the clock closes each
        // minute however quiet it is.
        let (input, usage) = job.input(Watermarks::ingestion_time());
        usage
            .key_by(|usage: &Usage| usage.customer.clone())
            .window(Tumbling::of(minutes(1)))
            .aggregate(Sum::of(|usage: &Usage| i64::from(usage.units)))
            .named("totals")
            .map(|total| Total {
                customer: total.key,
                minute: total.window.start,
                units: total.value,
            })
            .sink(table);
        Ok(Self { input, running: job.spawn()? })
    }

    /// Answers requests until `shutdown` or until the job fails. The minute that is open stays in
    /// the last checkpoint, for the next deployment to finish.
    pub async fn serve(
        self,
        listener: TcpListener,
        shutdown: impl Future<Output = ()> + Send + 'static,
    ) -> Result<(), BoxError> {
        let Self { input, running } = self;
        let routes = Router::new().route("/usage", post(record)).with_state(input.clone());
        let job = running.handle();
        let over = async move {
            tokio::select! {
                // Stopping first leaves nothing to a client that is slow to hang up.
                () = shutdown => job.stop(),
                _ = job.finished() => {}
            }
        };
        axum::serve(listener, routes).with_graceful_shutdown(over).await?;
        running.finished().await?;
        Ok(())
    }
}

async fn record(
    State(input): State<Input<Usage>>,
    Json(usage): Json<Usage>,
) -> Result<StatusCode, (StatusCode, &'static str)> {
    // PostgreSQL's text cannot hold a NUL, nor its index a very long key.
    if !(1..=200).contains(&usage.customer.len()) || usage.customer.contains('\0') {
        return Err((
            StatusCode::UNPROCESSABLE_ENTITY,
            "a customer is 1 to 200 bytes, with no NUL",
        ));
    }
    let number = input.send_async(usage).await;
    let number =
        number.map_err(|_| (StatusCode::SERVICE_UNAVAILABLE, "not counted; send it again"))?;
    match input.until_covered(number).await {
        Ok(()) => Ok(StatusCode::NO_CONTENT),
        Err(_) => Err((StatusCode::INTERNAL_SERVER_ERROR, "it may not have been counted")),
    }
}
