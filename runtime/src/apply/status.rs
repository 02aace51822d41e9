//! Tells people what is open: in a room, or in one thread.

use taskloom_transports::RoomId;

use super::{Cx, scene::Scene};
use crate::{
    Result,
    model::*,
    render::{
        self, TITLE_BYTES, counted,
        markdown::{code, link, plain},
        notice, one_line,
    },
};

impl Cx<'_> {
    /// The requests that began in a room, and have work under way in any thread.
    pub(super) fn open_requests(&self, room: &RoomId) -> Result<Vec<Thread>> {
        let mut requests: Vec<Thread> = Vec::new();
        for actor in self.stoppable_actors()? {
            let request = self.thread(&self.thread(&actor.thread)?.request)?;
            if request.room == *room
                && !request.is_catchup()
                && requests.iter().all(|it| it.key != request.key)
            {
                requests.push(request);
            }
        }
        Ok(requests)
    }

    pub(super) fn request_line(&self, request: &Thread) -> Result<String> {
        let of_task = self.task_of(request)?.map(|task| one_line(&task.brief.prompt, TITLE_BYTES));
        let title = of_task.or(request.title.clone()).filter(|title| !title.is_empty());
        let label = title.map_or("a request".into(), |title| format!("“{}”", plain(&title)));
        Ok(format!(
            "- {} to {}, last active {} ago",
            link(&label, self.link_to(&request.key)?.as_deref()),
            self.current_agent(request)?.as_deref().unwrap_or("an agent"),
            render::span(self.now.since(request.touched))
        ))
    }

    pub(super) fn status(&self, scene: &Scene<'_>) -> Result<Draft> {
        let Some(thread) = &scene.thread else {
            let lines = self
                .open_requests(&scene.room.id)?
                .iter()
                .map(|it| self.request_line(it))
                .collect::<Result<Vec<_>>>()?;
            return Ok(notice::list(
                "status",
                "Open in this room:",
                &lines,
                "Nothing is running in this room.",
            ));
        };
        let mut lines = Vec::new();
        for actor in self.db.actors_in(&thread.key)? {
            let awaited = self.awaited(&actor)?;
            let state = match (
                actor.state.blocked.as_ref().and_then(|it| it.error.as_ref()),
                &actor.state.turn,
            ) {
                _ if thread.stopped => "is stopped".to_owned(),
                _ if thread.paused => "is paused: type `!retry` to go on".to_owned(),
                (Some(error), _) => format!("is blocked ({})", code(&error.code.to_string())),
                _ if awaited.person_in_turn => "waits for an answer to its card".to_owned(),
                _ if actor.state.ready.is_some() => "waits for a free slot".to_owned(),
                (_, Some(turn)) => {
                    format!("has been working for {}", render::span(self.now.since(turn.began)))
                }
                _ if awaited.tasks => "waits for its tasks".to_owned(),
                _ if awaited.any() => "waits for a person or for capacity".to_owned(),
                _ => "is idle".to_owned(),
            };
            let waiting = (awaited.waiting_messages > 0).then(|| {
                format!(", with {} to come", counted(awaited.waiting_messages, "message"))
            });
            lines.push(format!("- **{}** {state}{}", actor.key.agent, waiting.unwrap_or_default()));
            for task in self.db.tasks_of(&actor.key, 10)?.iter().rev() {
                lines.push(format!(
                    "  {}",
                    render::task::line(task, self.link_to(&task.thread)?.as_deref())
                ));
            }
        }
        Ok(notice::list("status", "In this thread:", &lines, "Nothing is running in this thread."))
    }
}
