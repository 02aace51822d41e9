//! A session's hold on its agent, and the wake-ups that it gets meanwhile.

use std::{sync::Arc, time::Duration};

use taskloom_context_mcp::terminal::WakeUp;
use tokio::time::timeout;

use super::{
    TerminalSession,
    turns::{Changes, oldest_waiting},
};
use crate::{
    Result,
    actor::{Services, ToolStateGuard},
    apply::{Input, TIME_TO_RETURN},
    hub::Hub,
    model::{ActorKey, Presence, Thread, Time, TurnId},
    render::terminal,
};

/// Dropping it is the session's going away.
pub struct Connected {
    hub: Arc<Hub>,
    session: TerminalSession,
    /// The turn that waited at the last wake-up, and the one that the session was in.
    announced: Option<(ActorKey, Time, Option<TurnId>)>,
    _folder: ToolStateGuard,
}

impl Connected {
    pub(super) async fn open(services: &Services, session: TerminalSession) -> Result<Self> {
        let hub = services.hub.clone();
        let patience = TIME_TO_RETURN + Duration::from_secs(2);
        let occupied = |_| terminal::occupied(&session.agent);
        timeout(patience, until_free(&hub, &session)).await.map_err(occupied)??;
        let opened = Input::SessionOpened { agent: session.agent.clone(), session: session.id };
        let folder = ToolStateGuard::new(&services.tool_states, session.id, session.folder.clone());
        // It is there before the write, which goes on even if the session leaves meanwhile.
        let connected = Self { hub, session, announced: None, _folder: folder };
        connected.hub.apply(opened).await?;
        Ok(connected)
    }

    /// Resolves when another turn is the next one. Fails once the session has lost its agent.
    pub async fn wake_up(&mut self) -> Result<WakeUp> {
        let Self { hub, session, announced, .. } = self;
        let mut changes = Changes::of(hub);
        loop {
            let seat = hub.read(|db| db.seat_of(&session.agent, session.id))?;
            let current = seat.ok_or_else(terminal::not_connected)?.turn.map(|turn| turn.id);
            let next = oldest_waiting(hub, &session.agent)?.map(|(key, at)| (key, at, current));
            let is_news = next != *announced;
            *announced = next;
            if is_news && let Some((key, ..)) = announced {
                let Thread { room, root, .. } = hub.read(|db| db.get(&key.thread))?;
                return Ok(WakeUp { room, thread_id: root });
            }
            changes.next().await?;
        }
    }
}

/// After a start, the session that had the agent gets its moment to come back. A second one asks
/// again and again, so it is turned down without a write.
async fn until_free(hub: &Hub, session: &TerminalSession) -> Result<()> {
    let mut changes = Changes::of(hub);
    loop {
        let other = hub.read(|db| db.seat(&session.agent))?.filter(|it| it.session != session.id);
        match other.map(|seat| seat.presence) {
            None | Some(Presence::Gone) => return Ok(()),
            Some(Presence::Here) => return Err(terminal::occupied(&session.agent)),
            Some(Presence::Expected) => changes.next().await?,
        }
    }
}

impl Drop for Connected {
    fn drop(&mut self) {
        // Then it is the daemon that goes, and the next one expects the session.
        if self.hub.stopping.is_cancelled() {
            return;
        }
        let left =
            Input::SessionLeft { agent: self.session.agent.clone(), session: self.session.id };
        let hub = self.hub.clone();
        tokio::spawn(async move { hub.report(left).await });
    }
}
