//! The routes of `serve`. This process never opens the store: the
//! [queue](super::queue) has that done.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderValue, StatusCode, Uri};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tokio_util::io::ReaderStream;

use super::address::PageAddress;
use super::connections::{ConnectionLimits, HttpServer};
use super::queue::Queue;
use super::token::{Token, admit};
use crate::render::html::layout::STYLE;

const REQUEST_TIME: Duration = Duration::from_secs(10);
/// For a client to take its answer.
const SENDING_TIME: Duration = Duration::from_secs(120);
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; \
                      connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const JSON: &str = "application/json";
const CSS: &str = "text/css; charset=utf-8";
const JAVASCRIPT: &str = "text/javascript; charset=utf-8";
const CSV: &str = "text/csv; charset=utf-8";

/// Serves until the process ends.
pub fn serve(listener: TcpListener, token: Token, queue: Queue) -> std::io::Result<()> {
    let limits = ConnectionLimits {
        most_open: 128,
        request_time: REQUEST_TIME,
        request_bytes: 64 << 10,
        connection_time: REQUEST_TIME + queue.timeout + SENDING_TIME,
        allows_half_close: false,
    };
    let style = [STYLE, include_str!("live.css")].concat();
    let script = include_str!("live.js");
    let known = "There are /, /api/query, /api/views and /api/status.\n";
    let routes = Router::new()
        .route("/", get(page))
        .route("/api/query", get(api))
        .route("/api/views", get(api))
        .route("/api/status", get(api))
        .route("/live.css", get(([(CONTENT_TYPE, CSS)], style)))
        .route("/live.js", get(([(CONTENT_TYPE, JAVASCRIPT)], script)))
        .fallback((StatusCode::NOT_FOUND, known))
        .layer(from_fn_with_state(Arc::new(token), admit))
        .layer(map_response(restrict))
        .with_state(Arc::new(queue));
    HttpServer::new(listener, limits, 2)?.run(routes);
    Ok(())
}

async fn restrict(mut response: Response) -> Response {
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (CACHE_CONTROL, "no-store"),
    ];
    (response.headers_mut())
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn page(State(queue): State<Arc<Queue>>, uri: Uri) -> Response {
    match queue.answer(target(&uri)).await {
        (status, Ok(file)) => (status, send(file, "text/html; charset=utf-8")).into_response(),
        (status, Err(message)) => (status, message + "\n").into_response(),
    }
}

async fn api(State(queue): State<Arc<Queue>>, uri: Uri) -> Response {
    let address = PageAddress::parse(uri.query().unwrap_or_default());
    let is_csv = address.get("output").or(address.get("o")) == Some("csv");
    match queue.answer(target(&uri)).await {
        (status, Ok(file)) if is_csv => {
            let saved = [(CONTENT_DISPOSITION, "attachment; filename=\"topnd.csv\"")];
            (status, saved, send(file, CSV)).into_response()
        }
        (status, Ok(file)) => (status, send(file, JSON)).into_response(),
        (status, Err(message)) => {
            let body = format!("{}\n", serde_json::json!({ "error": message }));
            (status, [(CONTENT_TYPE, JSON)], body).into_response()
        }
    }
}

fn target(uri: &Uri) -> &str {
    uri.path_and_query().map_or("/", |target| target.as_str())
}

fn send(file: std::fs::File, content_type: &'static str) -> impl IntoResponse {
    let chunks = ReaderStream::with_capacity(tokio::fs::File::from_std(file), 64 << 10);
    ([(CONTENT_TYPE, content_type)], Body::from_stream(chunks))
}
