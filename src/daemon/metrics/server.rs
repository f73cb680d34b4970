//! Serves `/metrics` from a thread of its own, which the counting never waits for.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use prometheus_client::encoding::prometheus_text;
use tokio::sync::Mutex;

use crate::serve::{ConnectionLimits, HttpServer};

const LIMITS: ConnectionLimits = ConnectionLimits {
    most_open: 64,
    request_time: Duration::from_secs(5),
    request_bytes: 16 << 10,
    connection_time: Duration::from_secs(30),
    allows_half_close: true,
};
/// Counts change no more often than this.
const SHORTEST_REUSE: Duration = Duration::from_secs(1);

struct Pages {
    render: Box<dyn Fn() -> String + Send + Sync>,
    /// The last page and until when it serves. Locked while the next is made.
    latest: Arc<Mutex<Option<(Bytes, Instant)>>>,
}

/// Serves until the process ends.
pub fn spawn(
    listener: std::net::TcpListener,
    render: impl Fn() -> String + Send + Sync + 'static,
) -> io::Result<()> {
    let server = HttpServer::new(listener, LIMITS, 1)?;
    let pages = Arc::new(Pages {
        render: Box::new(render),
        latest: Arc::default(),
    });
    let routes = Router::new()
        .route("/metrics", get(answer))
        .fallback((StatusCode::NOT_FOUND, "the metrics are at /metrics\n"))
        .with_state(pages);
    std::thread::Builder::new()
        .name("metrics".to_owned())
        .spawn(move || server.run(routes))
        .map(drop)
}

async fn answer(State(pages): State<Arc<Pages>>) -> impl IntoResponse {
    let failure = (
        StatusCode::INTERNAL_SERVER_ERROR,
        "gathering the metrics failed\n",
    );
    let labelled = |page| ([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], page);
    pages.current().await.map(labelled).ok_or(failure)
}

impl Pages {
    async fn current(self: Arc<Pages>) -> Option<Bytes> {
        let mut latest = Arc::clone(&self.latest).lock_owned().await;
        if let Some((page, _)) = latest.as_ref().filter(|(_, until)| Instant::now() < *until) {
            return Some(page.clone());
        }
        // The lock goes with the work, so a client that hangs up cannot make way for a second query.
        let render = move || {
            let started = Instant::now();
            let page = Bytes::from((self.render)());
            // However often it is asked, the store is read half of the time at most.
            *latest = Some((
                page.clone(),
                Instant::now() + started.elapsed().max(SHORTEST_REUSE),
            ));
            page
        };
        tokio::task::spawn_blocking(render).await.ok()
    }
}
