//! Private summaries of a room, on request or once a day.

use jiff::{civil, tz::TimeZone};
use taskloom_transports::{RoomId, UserId};

use super::{Cx, scene::Scene};
use crate::{
    Result,
    decide::brief::{DAY, next_brief, since, zone_of},
    model::*,
    render::markdown::code,
};

impl Cx<'_> {
    pub(super) fn person(&self, id: &UserId) -> Result<Person> {
        Ok(self.db.find(id)?.unwrap_or_else(|| Person {
            id: id.clone(),
            language: None,
            time_zone: None,
            briefs: Vec::new(),
        }))
    }

    /// `!me`. Every daemon in the room notes it; one answers.
    pub(super) fn set_person(
        &mut self,
        scene: &Scene<'_>,
        settings: &str,
        voice: Option<&str>,
    ) -> Result<()> {
        let mut person = self.person(&scene.event.sender)?;
        let is_language = |tag: &str| {
            tag.len() <= 35 && tag.chars().all(|it| it.is_alphanumeric() || "-_".contains(it))
        };
        let text = match settings.split_whitespace().collect::<Vec<_>>()[..] {
            [language, zone] if is_language(language) => match TimeZone::get(zone) {
                Ok(found) => {
                    let zone = found.iana_name().unwrap_or(zone);
                    (person.language, person.time_zone) =
                        (Some(language.to_owned()), Some(zone.to_owned()));
                    self.save_person(&person)?;
                    format!(
                        "Your catch-ups will be in {}, with times in {}.",
                        code(language),
                        code(zone)
                    )
                }
                Err(_) => format!(
                    "{} is no time zone. Write one as `Europe/Berlin` or `America/Toronto`.",
                    code(zone)
                ),
            },
            _ => "Give a language and a time zone, as in `!me fr-CA America/Toronto`.".to_owned(),
        };
        voice.map_or(Ok(()), |voice| self.reply(scene, voice, Draft::notice("me", text)))
    }

    /// The agent that writes a catch-up: `voice`, or else another that can.
    pub(super) fn summarist(&self, scene: &Scene<'_>, voice: &str) -> Option<String> {
        let mut agents = [voice].into_iter().chain(scene.agents.iter().map(String::as_str));
        agents.find(|agent| self.may_summarise(&scene.event.sender, agent)).map(str::to_owned)
    }

    fn may_summarise(&self, person: &UserId, agent: &str) -> bool {
        self.config.agents.get(agent).is_some_and(crate::config::Agent::has_a_model)
            && self.config.may_use(person, agent)
    }

    pub(super) fn set_brief(
        &mut self,
        scene: &Scene<'_>,
        agent: &str,
        time: &str,
    ) -> Result<Draft> {
        let (mut person, room) = (self.person(&scene.event.sender)?, &scene.room.id);
        let at = time.split_once([':', '.']).and_then(|(hour, minute)| {
            civil::Time::new(hour.parse().ok()?, minute.parse().ok()?, 0, 0).ok()
        });
        if at.is_none() && !time.eq_ignore_ascii_case("off") {
            return Ok(Draft::notice(
                "brief",
                "Give a time on the 24-hour clock, as in `!brief 08:30`, or `!brief off`.",
            ));
        }
        let last =
            person.briefs.iter().find(|brief| brief.room == *room).and_then(|brief| brief.last);
        person.briefs.retain(|brief| brief.room != *room);
        person.briefs.extend(at.map(|at| DailyBrief {
            room: room.clone(),
            agent: agent.to_owned(),
            at,
            last,
        }));
        self.clear_timer(&Due::Brief(room.clone(), person.id.clone()))?;
        self.save_person(&person)?;
        let zone = code(person.time_zone.as_deref().unwrap_or("UTC"));
        let text = at.map(|at| {
            format!(
                "You will get a private brief of this room each day at {} in {zone}.",
                at.strftime("%H:%M")
            )
        });
        Ok(Draft::notice(
            "brief",
            text.unwrap_or_else(|| "Your daily brief of this room is off.".into()),
        ))
    }

    fn save_person(&mut self, person: &Person) -> Result<()> {
        for brief in &person.briefs {
            let due = Due::Brief(brief.room.clone(), person.id.clone());
            let overdue = self.db.find::<Timer>(&due)?.is_some_and(|timer| timer.at <= self.now);
            if let Some(at) = next_brief(brief, &zone_of(person), self.now).filter(|_| !overdue) {
                self.set_timer(due, at, Some(&brief.room))?;
            }
        }
        self.db.put(person)
    }

    /// One brief, however many were missed, and none for a person who has left the room.
    pub(super) fn brief_due(&mut self, room: &RoomId, id: &UserId, due: Time) -> Result<()> {
        let mut person = self.person(id)?;
        let is_member = self.db.has_joined(room, id)?;
        person.briefs.retain(|brief| {
            brief.room != *room || (is_member && self.may_summarise(id, &brief.agent))
        });
        if let Some(brief) = person.briefs.iter_mut().find(|brief| brief.room == *room) {
            let since = brief.last.replace(self.now).unwrap_or(due - DAY);
            self.catch_up(room, id, &brief.agent, since)?;
        }
        self.save_person(&person)
    }

    pub(super) fn catch_up_now(
        &mut self,
        scene: &Scene<'_>,
        agent: &str,
        text: &str,
    ) -> Result<()> {
        match since(text, &zone_of(&self.person(&scene.event.sender)?), self.now) {
            Some(since) => self.catch_up(&scene.room.id, &scene.event.sender, agent, since),
            None => {
                let hint = "Say since when, as in `!catchup 3h`, `!catchup yesterday` or `!catchup 2026-12-24`.";
                self.reply(scene, agent, Draft::notice("catchup", hint))
            }
        }
    }

    fn catch_up(&mut self, room: &RoomId, person: &UserId, agent: &str, since: Time) -> Result<()> {
        let mut thread =
            Thread::new(self.new_id(), room.clone(), ThreadKind::Catchup(person.clone()), self.now);
        (thread.requester, thread.agent) = (Some(person.clone()), Some(agent.to_owned()));
        self.db.put(&thread)?;
        self.journal(
            "catchup",
            thread.key.as_str(),
            None,
            &format!("{agent} writes a catch-up for {person}"),
        )?;
        self.deliver(
            &ActorKey::new(&thread.key, agent),
            InboxItem::Catchup { since, person: person.clone() },
            InboxState::Waiting,
        )
    }
}
