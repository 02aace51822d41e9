//! Firing timers. As the real loop does, this sleeps until the earliest that it knows of.

use super::{Chat, Daemon};
use crate::{apply::Input, model::Time};

#[derive(Default)]
pub struct Timers {
    /// Whether it has been told to look again.
    pub is_awake: bool,
    /// When it last looked.
    pub looked: Time,
    /// When it means to look next.
    pub wakes_at: Option<Time>,
    /// Whether a timer that is due waits for an account to read its room.
    pub awaits_a_read: bool,
}

impl Timers {
    pub(super) fn hear_of(&mut self, timer: Time) {
        self.is_awake |= self.wakes_at.is_none_or(|planned| timer < planned);
    }
}

impl Daemon {
    pub fn fire_timers(&mut self, chat: &Chat) -> bool {
        let has_slept_enough = self.timers.wakes_at.is_some_and(|at| at <= chat.now);
        if !self.timers.is_awake && !has_slept_enough {
            return false;
        }
        self.timers = Timers { looked: chat.now, ..Timers::default() };
        if self.is_ready() {
            for timer in self.read(|db| db.timers_due(chat.now)) {
                if timer.due.awaits_its_room() && !self.has_read(chat, timer.room.as_ref()) {
                    self.timers.awaits_a_read = true;
                } else {
                    self.tell(chat, Input::TimerDue(timer.due));
                }
            }
        }
        self.timers.wakes_at = self.read(|db| db.next_timer(chat.now));
        true
    }
}
