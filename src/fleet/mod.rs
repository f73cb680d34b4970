//! Counts as Parquet files, for adding up across hosts.
