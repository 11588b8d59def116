//! Files of `key: value` or `key=value` lines.

/// The value on the line that starts with `key` and `separator`.
pub fn field<'a>(text: &'a str, key: &str, separator: char) -> Option<&'a str> {
    text.lines().find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(separator)?.trim()))
}
