//! A line to its key, weight and time, or a reason to drop it. No I/O.
