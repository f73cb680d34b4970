//! Serves `/metrics` from a thread of its own, which the counting never waits for.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use prometheus_client::encoding::prometheus_text;
use tokio::net::TcpListener;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{sleep, timeout};

/// Further clients wait in the kernel's queue.
const MOST_CONNECTIONS: usize = 16;
const REQUEST_TIME: Duration = Duration::from_secs(5);
const CONNECTION_TIME: Duration = Duration::from_secs(30);
const REQUEST_BYTES: usize = 16 << 10;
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
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(1)
        .build()?;
    listener.set_nonblocking(true)?;
    let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
    let pages = Arc::new(Pages {
        render: Box::new(render),
        latest: Arc::default(),
    });
    std::thread::Builder::new()
        .name("metrics".to_owned())
        .spawn(move || runtime.block_on(accept(listener, pages)))
        .map(drop)
}

async fn accept(listener: TcpListener, pages: Arc<Pages>) {
    let slots = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(slot) = Arc::clone(&slots).acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, or the client has gone already.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let pages = Arc::clone(&pages);
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(REQUEST_TIME)
            .max_buf_size(REQUEST_BYTES)
            .keep_alive(false)
            .half_close(true)
            .serve_connection(
                TokioIo::new(stream),
                service_fn(move |request| answer(request, Arc::clone(&pages))),
            );
        tokio::spawn(async move {
            // A client's failure is its own, and logging it would let clients fill the journal.
            let _ = timeout(CONNECTION_TIME, connection).await;
            drop(slot);
        });
    }
}

async fn answer(
    request: Request<Incoming>,
    pages: Arc<Pages>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let (status, body) = match (request.method(), request.uri().path()) {
        (&Method::GET | &Method::HEAD, "/metrics") => match pages.current().await {
            Some(page) => (StatusCode::OK, page),
            None => (
                StatusCode::INTERNAL_SERVER_ERROR,
                "gathering the metrics failed\n".into(),
            ),
        },
        (_, "/metrics") => (StatusCode::METHOD_NOT_ALLOWED, "use GET\n".into()),
        _ => (
            StatusCode::NOT_FOUND,
            "the metrics are at /metrics\n".into(),
        ),
    };
    let mut response = Response::new(Full::new(body));
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(
        CONTENT_TYPE,
        HeaderValue::from_static(prometheus_text::CONTENT_TYPE),
    );
    headers.insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
    Ok(response)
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
