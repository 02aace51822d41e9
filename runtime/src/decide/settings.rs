//! The arguments of `!me`, `!brief` and `!set`.

use jiff::{civil, tz::TimeZone};

/// As many as BCP 47 asks a program to allow.
const MAX_LANGUAGE_BYTES: usize = 35;

pub enum Me {
    Set { language: String, zone: String },
    UnknownZone(String),
    Unreadable,
}

pub fn me(text: &str) -> Me {
    let words: Vec<_> = text.split_whitespace().collect();
    let [language, zone] = words[..] else { return Me::Unreadable };
    let fits_a_tag = |letter: char| letter.is_alphanumeric() || "-_".contains(letter);
    if language.len() > MAX_LANGUAGE_BYTES || !language.chars().all(fits_a_tag) {
        return Me::Unreadable;
    }
    let Ok(found) = TimeZone::get(zone) else { return Me::UnknownZone(zone.to_owned()) };
    let zone = found.iana_name().unwrap_or(zone);
    Me::Set { language: language.to_owned(), zone: zone.to_owned() }
}

pub fn is_off(text: &str) -> bool {
    text.eq_ignore_ascii_case("off")
}

/// `08:30` or `8.30`.
pub fn time_of_day(text: &str) -> Option<civil::Time> {
    let (hour, minute) = text.split_once([':', '.'])?;
    civil::Time::new(hour.parse().ok()?, minute.parse().ok()?, 0, 0).ok()
}

/// `effort high`, or as in a config or a list: `effort = "high"`, `` `effort`: `high` ``.
pub fn name_and_value(text: &str) -> (&str, &str) {
    let parts_them = |it: char| it.is_whitespace() || "=:".contains(it);
    let stands_around = |it: char| parts_them(it) || "`\"“”".contains(it);
    let (name, value) = text.split_once(parts_them).unwrap_or((text, ""));
    (name.trim_matches(stands_around), value.trim_matches(stands_around))
}
