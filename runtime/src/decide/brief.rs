//! When a catch-up starts, and when a daily brief is due, on a person's own clock.

use std::time::Duration;

use jiff::{Timestamp, civil, tz::TimeZone};

use crate::model::{DailyBrief, Person, Time};

pub const DAY: Duration = Duration::from_hours(24);

pub fn zone_of(person: &Person) -> TimeZone {
    let Some(name) = &person.time_zone else { return TimeZone::UTC };
    TimeZone::get(name).unwrap_or(TimeZone::UTC)
}

/// The next time that the person's clock shows the brief's time, on a later day than the last
/// brief's.
pub fn next_brief(brief: &DailyBrief, zone: &TimeZone, now: Time) -> Option<Time> {
    let date_of = |time: Time| time.timestamp().to_zoned_datetime(zone.clone()).date();
    let days = std::iter::successors(Some(date_of(now)), |day| day.tomorrow().ok());
    let days = days.filter(|day| brief.last.is_none_or(|last| *day > date_of(last)));
    let times = days.take(3).filter_map(|day| zone.to_timestamp(day.to_datetime(brief.at)).ok());
    times.map(Time::from).find(|time| *time > now)
}

/// `2h`, `yesterday`, `2026-12-24`, an RFC 3339 time, or `last`: when the person was last there.
pub fn since(text: &str, zone: &TimeZone, last: Option<Time>, now: Time) -> Option<Time> {
    let text = text.trim_start_matches("since ").trim_end_matches(" ago");
    if text.is_empty() {
        return Some(now - DAY);
    }
    if text.eq_ignore_ascii_case("last") {
        return Some(last.unwrap_or(now - DAY));
    }
    if let Ok(time) = text.parse::<Timestamp>() {
        return Some(time.into());
    }
    if let Some(start) = start_of_day(text, zone, now) {
        return Some(start);
    }
    let ago = humantime::parse_duration(text).ok()?;
    Some((now - ago).max(Time(0)))
}

/// When the day starts that `text` names.
fn start_of_day(text: &str, zone: &TimeZone, now: Time) -> Option<Time> {
    let today = now.timestamp().to_zoned_datetime(zone.clone()).date();
    let day = match text.to_lowercase().as_str() {
        "today" => today,
        "yesterday" => today.yesterday().ok()?,
        _ => text.parse::<civil::Date>().ok()?,
    };
    let start = zone.to_timestamp(day.to_datetime(civil::Time::MIN)).ok()?;
    Some(start.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(text: &str) -> Time {
        text.parse::<Timestamp>().unwrap().into()
    }

    #[test]
    fn a_brief_comes_once_a_day_when_the_clocks_change() {
        let next = |hour, last: &str| {
            let at = civil::Time::new(hour, 30, 0, 0).unwrap();
            let brief =
                DailyBrief { room: "!r".into(), agent: "lead".into(), at, last: Some(time(last)) };
            next_brief(&brief, &TimeZone::get("America/Toronto").unwrap(), time(last)).unwrap()
        };
        assert_eq!(
            next(1, "2026-11-01T05:30:00Z"),
            time("2026-11-02T06:30:00Z"),
            "01:30 comes twice that night"
        );
        assert_eq!(
            next(2, "2026-03-07T07:30:00Z"),
            time("2026-03-08T07:30:00Z"),
            "02:30 is skipped that night"
        );
    }
}
