//! The names that rotation gives to a log's files, and the order that they imply.

/// What stands in a rotated file's name besides the log's.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Label {
    Number(u64),
    /// The numbers of a date that starts with its year, or of an epoch time.
    Date(Vec<u128>),
    /// One that gives no order, such as `old` or a date that ends with its year.
    #[default]
    Other,
}

/// A name that may be that of a rotated file, such as `app.log.1` or `app-2025-03-03.log.gz`.
#[derive(Clone, Debug, Default)]
pub(super) struct RotatedName {
    pub label: Label,
    /// The name without its digits and an archive's extension. One log's rotated files share it.
    pub pattern: String,
    /// False if it could as well be another log's name, as `app-2.log` or `app-errors.log` could.
    pub is_certain: bool,
}

/// `name` without the extension of an archive, if it has one.
pub(super) fn unpacked_name(name: &str) -> Option<&str> {
    name.strip_suffix(".gz").or_else(|| name.strip_suffix(".zst"))
}

impl RotatedName {
    /// Reads `name` as that of a rotated file of the log named `log`.
    pub fn parse(log: &str, name: &str) -> Option<Self> {
        if name == log {
            return None;
        }
        let name = unpacked_name(name).unwrap_or(name);
        let (stem, extension) = log.split_at(log.rfind('.').unwrap_or(log.len()));
        let appended = name.strip_prefix(log);
        let label = appended.or_else(|| name.strip_prefix(stem)?.strip_suffix(extension))?;
        if label.starts_with(char::is_alphanumeric) {
            return None;
        }
        let is_numeric = label.chars().all(|it| it.is_ascii_digit() || "._-:+ TZ".contains(it));
        let groups = label.split(|it: char| !it.is_ascii_digit()).filter(|it| !it.is_empty());
        let groups: Vec<_> = groups.filter(|_| is_numeric).collect();
        let is_epoch = |first: &str| first.starts_with('1') && first.len() >= 10;
        let is_year_first = |first: &str| first.starts_with("20") && first.len() >= 4;
        let (label, is_certain) = match groups[..] {
            [only] if only.len() < 6 => {
                (Label::Number(only.parse().ok()?), appended.is_some() && label.starts_with('.'))
            }
            [first, ..] if is_year_first(first) || is_epoch(first) => {
                (Label::Date(groups.iter().flat_map(|group| group.parse()).collect()), true)
            }
            _ => (Label::Other, groups.len() >= 3),
        };
        let pattern = name.replace(|it: char| it.is_ascii_digit(), "");
        Some(Self { label, pattern, is_certain })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_number_after_the_name_or_a_date_is_surely_a_rotation() {
        let parse = |name| RotatedName::parse("app.log", name).map(|it| (it.label, it.is_certain));
        assert_eq!(parse("app.log.12.gz"), Some((Label::Number(12), true)));
        assert_eq!(parse("app.log-20250303"), Some((Label::Date(vec![20250303]), true)));
        assert_eq!(parse("app-2025-03-04.log.zst"), Some((Label::Date(vec![2025, 3, 4]), true)));
        assert_eq!(parse("app.log.04-03-2025"), Some((Label::Other, true)));
        assert_eq!(parse("app-2.log"), Some((Label::Number(2), false)));
        assert_eq!(parse("app.log.1.xz"), Some((Label::Other, false)));
        assert_eq!(["app.log", "app.log2", "apple.log", "app.csv"].map(parse), [const { None }; 4]);
    }
}
