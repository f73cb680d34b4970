//! What `--version` prints.

pub fn text() -> &'static str {
    env!("CARGO_PKG_VERSION")
}
