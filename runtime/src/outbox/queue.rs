//! Which posts leave next. It is told what happened and then asked; it has no clock and does no
//! I/O.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    time::Duration,
};

use taskloom_transports::RoomId;

use super::compose::Uploads;
use crate::{
    decide::back_off,
    model::{Post, PostId},
};

/// Synapse handles one room's events one at a time, so more only helps across rooms.
const IN_FLIGHT: usize = 4;
/// After a rate limit, progress leaves the next few sends to what matters.
const QUIET_PAUSE: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const SLOWEST_RETRY: Duration = Duration::from_secs(30);
const LONGEST_RATE_LIMIT: Duration = Duration::from_mins(10);

#[derive(Clone, Debug)]
pub struct Entry {
    seq: i64,
    pub id: PostId,
    pub agent: String,
    pub room: RoomId,
    lane: String,
    quiet: bool,
    after: Option<PostId>,
    /// How often it has failed in a row while its account was online.
    pub failures: u32,
    pub uploads: Uploads,
}

impl Entry {
    pub fn new(seq: i64, post: &Post) -> Self {
        let Post { id, agent, room, lane, quiet, after, .. } = post.clone();
        Self { seq, id, agent, room, lane, quiet, after, failures: 0, uploads: Uploads::default() }
    }
}

#[derive(Debug)]
pub enum Sent {
    /// It is no longer pending, for whatever reason.
    Done,
    Later,
    RateLimited(Duration),
}

#[derive(Default)]
struct Lane {
    entries: VecDeque<Entry>,
    busy: bool,
    not_before: Duration,
}

#[derive(Default)]
struct Sender {
    in_flight: usize,
    /// The end of its last rate limit.
    limited_until: Option<Duration>,
}

impl Sender {
    fn has_room_for(&self, entry: &Entry, now: Duration) -> bool {
        let is_limited = self.limited_until.is_some_and(|until| now < until);
        if is_limited {
            return false;
        }
        let is_idle = self.in_flight == 0;
        let was_just_limited = self.limited_until.is_some_and(|until| now < until + QUIET_PAUSE);
        if entry.quiet {
            return is_idle && !was_just_limited;
        }
        if was_just_limited {
            return is_idle;
        }
        self.in_flight < IN_FLIGHT
    }
}

/// Times are since any fixed moment.
#[derive(Default)]
pub struct Queue {
    lanes: BTreeMap<String, Lane>,
    senders: HashMap<String, Sender>,
    pending: HashSet<PostId>,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.pending.len()
    }

    pub fn push(&mut self, entry: Entry) {
        self.pending.insert(entry.id.clone());
        self.lanes.entry(entry.lane.clone()).or_default().entries.push_back(entry);
    }

    /// The posts to send now. An agent that is not `online` holds up nobody else's, unless they
    /// need its post.
    pub fn take(&mut self, now: Duration, online: impl Fn(&str) -> bool) -> Vec<Entry> {
        let mut heads = Vec::new();
        for lane in self.lanes.values() {
            if lane.busy || now < lane.not_before {
                continue;
            }
            let Some(head) = lane.entries.iter().find(|entry| online(&entry.agent)) else {
                continue;
            };
            let awaits_a_post = head.after.as_ref().is_some_and(|id| self.pending.contains(id));
            if !awaits_a_post {
                heads.push(head);
            }
        }
        heads.sort_by_key(|entry| (entry.quiet, entry.seq));

        let mut taken = Vec::new();
        for entry in heads {
            let sender = self.senders.entry(entry.agent.clone()).or_default();
            if sender.has_room_for(entry, now) {
                sender.in_flight += 1;
                taken.push(entry.clone());
            }
        }
        for entry in &taken {
            self.lanes.entry(entry.lane.clone()).or_default().busy = true;
        }
        taken
    }

    /// The server has answered, so the agent may send in other threads. This one waits for
    /// `finish`.
    pub fn answered(&mut self, entry: &Entry) {
        if let Some(sender) = self.senders.get_mut(&entry.agent) {
            sender.in_flight = sender.in_flight.saturating_sub(1);
        }
    }

    /// The store knows what became of a send that was `answered`.
    pub fn finish(&mut self, entry: Entry, sent: Sent, now: Duration) {
        let sender = self.senders.entry(entry.agent).or_default();
        let lane = self.lanes.entry(entry.lane.clone()).or_default();
        lane.busy = false;
        match sent {
            Sent::Done => {
                lane.entries.retain(|it| it.id != entry.id);
                self.pending.remove(&entry.id);
            }
            Sent::Later => {
                lane.not_before = now + back_off(FIRST_RETRY, entry.failures, SLOWEST_RETRY);
                if let Some(queued) = lane.entries.iter_mut().find(|it| it.id == entry.id) {
                    queued.failures += 1;
                }
            }
            Sent::RateLimited(pause) => {
                sender.limited_until = Some(now + pause.min(LONGEST_RATE_LIMIT));
            }
        }
        if lane.entries.is_empty() {
            self.lanes.remove(&entry.lane);
        }
    }

    /// An account has gone or come back, so earlier failures say nothing about any one post.
    pub fn forget_outage(&mut self) {
        for lane in self.lanes.values_mut() {
            lane.not_before = Duration::ZERO;
            for entry in &mut lane.entries {
                entry.failures = 0;
            }
        }
    }

    /// The next time that a pause ends.
    pub fn next_change(&self, now: Duration) -> Option<Duration> {
        let retries = self.lanes.values().map(|lane| lane.not_before);
        let limits = self.senders.values().filter_map(|sender| sender.limited_until);
        let limit_ends = limits.flat_map(|until| [until, until + QUIET_PAUSE]);
        retries.chain(limit_ends).filter(|at| *at > now).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queue(entries: &[(&str, &str, &str)]) -> Queue {
        let mut queue = Queue::default();
        for (seq, (id, agent, lane)) in (0..).zip(entries) {
            queue.push(Entry {
                seq,
                id: (*id).into(),
                agent: agent.to_string(),
                room: "!room".into(),
                lane: lane.to_string(),
                quiet: id.starts_with("progress"),
                after: None,
                failures: 0,
                uploads: Uploads::default(),
            });
        }
        queue
    }

    fn finish(queue: &mut Queue, entry: Entry, sent: Sent, now: Duration) {
        queue.answered(&entry);
        queue.finish(entry, sent, now);
    }

    fn ids(entries: &[Entry]) -> Vec<&str> {
        entries.iter().map(|entry| entry.id.as_str()).collect()
    }

    #[test]
    fn a_thread_keeps_its_order_and_holds_up_no_other() {
        let mut queue =
            queue(&[("one", "lead", "a"), ("two", "reviewer", "a"), ("other", "lead", "b")]);
        let taken = queue.take(Duration::ZERO, |_| true);
        assert_eq!(ids(&taken), ["one", "other"]);
        finish(&mut queue, taken[0].clone(), Sent::Later, Duration::ZERO);
        assert!(queue.take(Duration::ZERO, |_| true).is_empty());
        assert_eq!(ids(&queue.take(Duration::from_secs(1), |agent| agent != "lead")), ["two"]);
    }

    #[test]
    fn a_send_that_waits_for_its_commit_holds_up_its_own_thread_alone() {
        let mut queue = queue(&["a", "b", "c", "d", "a2", "e"].map(|id| (id, "lead", &id[..1])));
        let taken = queue.take(Duration::ZERO, |_| true);
        assert_eq!(ids(&taken), ["a", "b", "c", "d"]);
        for entry in &taken {
            queue.answered(entry);
        }
        assert_eq!(ids(&queue.take(Duration::ZERO, |_| true)), ["e"]);
    }

    #[test]
    fn progress_yields_under_a_rate_limit() {
        let second = Duration::from_secs;
        let mut queue = queue(&[("progress", "lead", "p"), ("answer", "lead", "a")]);
        let answer = queue.take(second(0), |_| true).remove(0);
        finish(&mut queue, answer, Sent::RateLimited(second(5)), second(0));
        assert!(queue.take(second(4), |_| true).is_empty());
        let answer = queue.take(second(5), |_| true).remove(0);
        assert_eq!(answer.id.as_str(), "answer");
        finish(&mut queue, answer, Sent::Done, second(5));
        assert_eq!(queue.next_change(second(5)), Some(second(15)));
        assert_eq!(ids(&queue.take(second(15), |_| true)), ["progress"]);
    }
}
