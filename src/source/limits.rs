//! What reading a source may take.

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// How much is read at a time.
    pub chunk_bytes: usize,
    /// The longest line that is sure to be delivered, not counting its ending.
    pub max_line: usize,
    /// The most that a decompressor may keep of what it has unpacked.
    pub window_bytes: usize,
    /// The longest line that there is room for beside such a window.
    pub max_line_beside_window: usize,
}
