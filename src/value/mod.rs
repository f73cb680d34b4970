//! How logs spell things: numbers, times, addresses, URLs and keys of several columns. Nothing here
//! knows a format or a view.

mod columns;
mod decimal;
mod levels;
mod measured;
mod names;
mod printable;
mod sample;
pub mod scan;
mod time;
pub mod web;

pub use columns::{may_need_escaping, push_column, split_columns};
pub use decimal::{BILLION, Decimal, Number, NumberError, NumberMarks};
pub use levels::{LevelScale, Severity, is_level};
pub use measured::{GOLDEN_RATIO, Rank, TEXT, Value, ValueBuf};
pub use names::{
    add_new, folded, intern, name_in, position_of, split_call, unique_names, value_named,
};
pub use printable::printable;
pub use sample::Sample;
pub use time::{
    Clock, DateOrder, LineOrder, Moment, NewestLine, SourceZones, Ticket, TimeError, Turn,
    is_zone_name, length_of_time, may_have_timestamp, name_of_zone, read_length, spell_length,
    timestamp_length, zone_named,
};
