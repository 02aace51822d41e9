//! Shows in the room that an agent is at work.

use std::{sync::Arc, time::Duration};

use taskloom_transports::RoomId;
use tokio::time::sleep;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::Live;
use crate::{hub::Hub, model::Thread};

/// A turn that is shorter shows nothing: the two notices would only hold up its answer.
const DELAY: Duration = Duration::from_millis(500);
/// A notice lasts for 30 s.
const RENEWAL: Duration = Duration::from_secs(25);

pub(super) struct Typing {
    hub: Arc<Hub>,
    agent: String,
    room: RoomId,
    /// Cancelled once a notice is on its way.
    shown: CancellationToken,
    showing: Option<AbortOnDropHandle<()>>,
}

impl Typing {
    pub fn soon(actor: &Live, thread: &Thread) -> Self {
        let hub = actor.services.hub.clone();
        let agent = actor.key.agent.clone();
        let room = thread.room.clone();
        let shown = CancellationToken::new();
        let mut showing = None;
        if !thread.is_catchup() {
            let show = show(hub.clone(), agent.clone(), room.clone(), shown.clone());
            showing = Some(AbortOnDropHandle::new(tokio::spawn(show)));
        }
        Self { hub, agent, room, shown, showing }
    }

    pub fn stop_renewing(&mut self) {
        self.showing = None;
    }

    pub fn end(self) {
        if self.shown.is_cancelled()
            && let Ok(account) = self.hub.account(&self.agent)
        {
            let room = self.room;
            tokio::spawn(async move { account.typing(&room, false).await });
        }
    }
}

async fn show(hub: Arc<Hub>, agent: String, room: RoomId, shown: CancellationToken) {
    sleep(DELAY).await;
    while let Ok(account) = hub.account(&agent) {
        shown.cancel();
        account.typing(&room, true).await.ok();
        sleep(RENEWAL).await;
    }
}
