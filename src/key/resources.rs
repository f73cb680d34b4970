//! What a view draws on besides its own options: a share of the memory limit, and what the
//! configuration defines for all views. The command line settles these once.

use std::sync::{Arc, atomic::AtomicUsize};

#[derive(Clone, Debug)]
pub struct Resources {
    /// The bytes that the patterns of all views may take.
    pub pattern_bytes: usize,
    /// How many of them the views compiled so far have taken.
    pub taken: Arc<AtomicUsize>,
    /// How many views share those.
    pub views: usize,
    /// Substitutions and transforms may not make a key longer than this.
    pub max_line: usize,
    /// The user's own formats: each a name and a template.
    pub formats: Vec<(String, String)>,
}

impl Default for Resources {
    fn default() -> Resources {
        Resources {
            pattern_bytes: 64 << 20,
            taken: Arc::default(),
            views: 1,
            max_line: 1 << 20,
            formats: Vec::new(),
        }
    }
}
