//! Timestamps to Unix seconds. `spelling` takes the text apart, `zones` knows the names of zones,
//! and a [`Clock`] puts the parts on the calendar.

mod clock;
mod spelling;
mod zones;

pub use clock::Clock;
pub use spelling::{DateOrder, TimeError, timestamp_length};
