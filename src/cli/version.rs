//! What `--version` prints.

use std::sync::LazyLock;

use crate::store::FORMAT_VERSION;

pub fn text() -> &'static str {
    static TEXT: LazyLock<String> = LazyLock::new(|| {
        let (version, commit) = (env!("CARGO_PKG_VERSION"), env!("TOPND_COMMIT"));
        format!("{version} (commit {commit}, store format {FORMAT_VERSION})")
    });
    &TEXT
}
