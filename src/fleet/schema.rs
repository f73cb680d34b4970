//! The columns of an export. All but the key's own are the same in every view.

use std::sync::Arc;

use parquet::errors::Result;
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::Type;

use super::header::Definition;

pub const KEY: usize = 0;
pub const SPAN_START: usize = 1;
pub const SPAN_END: usize = 2;
pub const COUNT: usize = 3;
pub const SUM: usize = 4;
pub const DEFINITION: usize = 5;
pub const FORMAT_VERSION: usize = 6;
/// The key's columns come last.
pub const FIRST_FIELD: usize = 7;

/// Sums stay under this many billionths: 38 digits are the most that Spark and DuckDB hold.
pub const SUM_LIMIT: u128 = 10u128.pow(38);
pub const MILLIS_PER_SECOND: i64 = 1000;

const FIXED_COLUMNS: &str = "
    required binary key;
    optional int64 span_start (TIMESTAMP(MILLIS, true));
    optional int64 span_end (TIMESTAMP(MILLIS, true));
    required int64 count;
    optional fixed_len_byte_array(16) sum (DECIMAL(38, 9));
    required binary definition (STRING);
    required int32 format_version;";

/// The fixed columns, and those that readers take from the path.
const RESERVED: [&str; 10] = [
    "key",
    "span_start",
    "span_end",
    "count",
    "sum",
    "definition",
    "format_version",
    "view",
    "day",
    "host",
];

/// These follow the key's columns in a view with measures. No name of those starts with `_`.
const TABLE_COLUMNS: &str = "required binary _strand (STRING); required binary _value;";

pub fn schema(definition: &Definition) -> Result<Arc<Type>> {
    let fields: String = field_names(&definition.columns)
        .iter()
        .map(|name| format!("required binary {name} (STRING);"))
        .collect();
    let has_tables = definition.has_tables();
    let tables = if has_tables { TABLE_COLUMNS } else { "" };
    parse_message_type(&format!(
        "message counts {{ {FIXED_COLUMNS} {fields} {tables} }}"
    ))
    .map(Arc::new)
}

/// Names that SQL takes as they are, and that stay distinct where letter case is ignored.
fn field_names(columns: &[String]) -> Vec<String> {
    let plain = |c: char| match c.is_ascii_alphanumeric() {
        true => c.to_ascii_lowercase(),
        false => '_',
    };
    let mut names: Vec<String> = Vec::new();
    for column in columns {
        let mut base: String = column.chars().map(plain).collect();
        if RESERVED.contains(&&*base) || !base.starts_with(|c: char| c.is_ascii_lowercase()) {
            base.insert_str(0, "key_");
        }
        let candidates = (1..).map(|copy| match copy {
            1 => base.clone(),
            _ => format!("{base}_{copy}"),
        });
        let name = { candidates }.find(|name| !names.contains(name));
        names.extend(name);
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_and_clashing_names_become_plain_and_distinct() {
        let columns = ["path", "Host", "key_host", "a.b", "A B", "@t", "1", "count"];
        let definition = Definition {
            columns: columns.map(String::from).into(),
            ..Definition::default()
        };
        let schema = schema(&definition).unwrap();
        let names: Vec<&str> = schema.get_fields().iter().map(|f| f.name()).collect();
        assert_eq!(names[..FIRST_FIELD], RESERVED[..FIRST_FIELD]);
        assert_eq!(
            names[FIRST_FIELD..].join(" "),
            "path key_host key_host_2 a_b a_b_2 key__t key_1 key_count"
        );
    }
}
