//! `!status`: what is open in a room, or in one thread.

use taskloom_transports::RoomId;

use crate::{
    Result,
    apply::{awaited, presence, routing::placement::Placement, stop::stoppable_actors, tx::Tx},
    decide::landing::place_in_queue,
    model::*,
    render::{
        landing::notice,
        progress,
        status::{self, OpenRequest},
    },
};

const LISTED_TASKS: usize = 10;

pub fn of(tx: &Tx<'_>, at: &Placement<'_>) -> Result<Draft> {
    let Some(thread) = &at.thread else {
        let requests = open_requests(tx, &at.room.id)?;
        let mut lines = request_lines(tx, &requests)?;
        for landing in tx.db.open_landings()?.iter().filter(|it| it.room == at.room.id) {
            lines.push(landing_line(tx, landing)?);
        }
        return Ok(status::of_room(&lines));
    };
    let mut lines = Vec::new();
    for actor in tx.db.actors_in(&thread.key)? {
        let awaited = awaited::by(tx, &actor)?;
        lines.push(status::actor_line(tx.config, &actor, thread, &awaited, tx.now));
        if let Some(outlook) = &actor.state.outlook {
            lines.extend(progress::reported(outlook, tx.now));
        }
        for task in tx.db.tasks_of(&actor.key, LISTED_TASKS)?.iter().rev() {
            lines.push(status::task_line(task, tx.link_to(&task.thread)?.as_deref()));
        }
    }
    if let Some(landing) = tx.landing_in(&thread.key)? {
        lines.push(landing_line(tx, &landing)?);
    }
    Ok(status::of_thread(&lines))
}

fn landing_line(tx: &Tx<'_>, landing: &Landing) -> Result<String> {
    let place = match &landing.change {
        Some(change) => place_in_queue(landing, &tx.db.landings_for(&change.queue)?),
        None => None,
    };
    Ok(notice::status_line(landing, tx.db.is_held(landing)?, place))
}

/// The requests that began in a room, and have work under way in any thread.
pub fn open_requests(tx: &Tx<'_>, room: &RoomId) -> Result<Vec<Thread>> {
    let mut requests: Vec<Thread> = Vec::new();
    for actor in stoppable_actors(tx)? {
        let request = tx.request_of(&actor.thread)?;
        let is_listed = requests.iter().any(|listed| listed.key == request.key);
        if request.room == *room && !request.is_catchup() && !is_listed {
            requests.push(request);
        }
    }
    Ok(requests)
}

pub fn request_lines(tx: &Tx<'_>, requests: &[Thread]) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for thread in requests {
        let request = OpenRequest {
            thread,
            task: tx.task_of(thread)?,
            agent: presence::current_agent(tx, thread)?,
            url: tx.link_to(&thread.key)?,
        };
        lines.push(status::request_line(&request, tx.now));
    }
    Ok(lines)
}
