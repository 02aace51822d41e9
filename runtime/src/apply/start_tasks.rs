//! Starts tasks: finds the assignee, checks every guard, and opens the thread.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use serde_json::{Value, json};
use taskloom_context_mcp::actions::{MAX_TEXT_BYTES, NewTask, Notify, StartTasks};
use taskloom_transports::RoomId;

use super::{Cx, ToolCaller, guards::Attempt};
use crate::{
    Code, Error, Result,
    decide::{
        address::{Address, Asker, Candidate, check_accepts, resolve},
        task::Move,
    },
    model::*,
    render,
};

/// A caller's files as it gives tasks.
#[derive(Clone, Debug)]
pub struct CallersFiles {
    pub snapshot: Snapshot,
    /// The configured working folders that are in its repository.
    pub workdirs: BTreeSet<PathBuf>,
}

impl Cx<'_> {
    pub fn start_tasks(
        &mut self,
        calling: &ToolCaller,
        call: &StartTasks,
        files: Option<CallersFiles>,
    ) -> Result<Value> {
        let caller = self.enter(calling)?.key;
        let receipt =
            self.receipt_key(calling, "start_task_threads", call, call.operation_id.as_deref())?;
        if let Some(first) = self.replay(&receipt)? {
            return Ok(first);
        }
        let (notify, mut results, mut first) = (call.notify.unwrap_or_default(), Vec::new(), None);
        for new in &call.tasks {
            let attempts = match self.assignees(&caller, new, call.queue == Some(true))? {
                Ok((room, assignees)) => assignees
                    .into_iter()
                    .map(|it| (it.name().to_owned(), Ok((room.clone(), it))))
                    .collect(),
                Err(refusal) => vec![(new.agent.clone(), Err(refusal))],
            };
            for (agent, attempt) in attempts {
                let task = match attempt {
                    Ok((room, assignee)) => self.new_task(&caller, new, &room, assignee)?,
                    Err(refusal) => Err(refusal),
                };
                results.push(match task {
                    Ok(mut task) => {
                        task.notify = notify;
                        task.brief.snapshot = self.snapshot_for(&task, new, files.as_ref())?;
                        task.call = first.get_or_insert_with(|| task.id.clone()).clone();
                        let status = if matches!(task.assignee, Assignee::Wanted(_)) {
                            "queued"
                        } else {
                            "started"
                        };
                        self.did(
                            &caller,
                            format!("start_task_threads: {} for {agent} is {status}", task.id),
                        )?;
                        self.admit(&task)?;
                        self.open_task(task.clone())?;
                        let mut entry =
                            json!({"agent": agent, "status": status, "task_id": task.id});
                        if let Some(note) = self.note_on(&task) {
                            entry["note"] = note.into();
                        }
                        entry
                    }
                    Err(refusal) => self.refused(&caller, &agent, &refusal)?,
                });
            }
        }
        let delivery = match notify {
            _ if first.is_none() => "No task was started, so no result will come.",
            Notify::Caller => "End your turn now. Each result will come to you as a new turn.",
            Notify::All => {
                "End your turn now. The results will come to you as one new turn, when all have ended."
            }
            Notify::None => "You will not be told the results. Go on with your turn.",
        };
        let result = json!({"results": results, "notify": notify, "delivery": delivery});
        if first.is_some() {
            self.keep(receipt, &result)?;
        }
        Ok(result)
    }

    /// The caller's snapshot, unless the assignee works in another repository or on another
    /// machine.
    fn snapshot_for(
        &self,
        task: &Task,
        new: &NewTask,
        files: Option<&CallersFiles>,
    ) -> Result<Option<Snapshot>> {
        let Some(files) = files else { return Ok(None) };
        let can_use_it = match task.worker() {
            // A dispatcher only passes it on.
            Some(worker)
                if self
                    .config
                    .agents
                    .get(&worker.agent)
                    .is_some_and(|it| it.dispatch.is_some()) =>
            {
                true
            }
            Some(worker) => {
                self.workdir(&worker)?.is_some_and(|workdir| files.workdirs.contains(&workdir))
            }
            None => matches!(task.assignee, Assignee::Wanted(_)),
        };
        if !can_use_it {
            return Ok(None);
        }
        let mut snapshot = files.snapshot.clone();
        if new.follows.is_some()
            && let Some(earlier) =
                self.db.newest_task_in(&task.thread)?.and_then(|task| task.brief.snapshot)
        {
            snapshot.previous = Some(earlier.commit);
            // A shared folder's base is its `HEAD`, which would leave out what was committed
            // between the rounds.
            if !snapshot.of_worktree {
                snapshot.base = earlier.base.or(snapshot.base);
            }
        }
        Ok(Some(snapshot))
    }

    /// What a caller would otherwise get wrong about a task's verdict.
    fn note_on(&self, task: &Task) -> Option<String> {
        render::task::note_for_caller(
            self.config.agents.get(&task.worker()?.agent)?,
            task.brief.snapshot.as_ref(),
        )
    }

    fn refused(&self, caller: &ActorKey, agent: &str, refusal: &Error) -> Result<Value> {
        let message = format!("{} {}", refusal.message, refusal.fix);
        let mut entry = json!({"agent": agent, "status": "refused", "reason": refusal.code, "message": message});
        if refusal.code == Code::NoRecipient {
            let live =
                self.candidates(&self.thread(&caller.thread)?.room)?.into_iter().map(|it| it.name);
            entry["live"] = live.filter(|name| *name != caller.agent).collect();
        }
        Ok(entry)
    }

    /// The agents and peers that could take a task in this room now.
    pub(super) fn candidates(&self, room: &RoomId) -> Result<Vec<Candidate>> {
        let (mut live, joined) = (Vec::new(), self.room(room)?.agents);
        for name in
            self.config.team().filter(|name| !self.environment.unavailable.contains_key(*name))
        {
            let is_member = self
                .config
                .user_of(name)
                .map(|user| self.db.has_joined(room, &user))
                .transpose()?;
            if joined.contains(name) || is_member == Some(true) {
                live.push(Candidate { name: name.clone(), open_tasks: self.db.load_of(name)? });
            }
        }
        Ok(live)
    }

    pub(super) fn assignee(&self, name: String) -> Assignee {
        if self.config.agents.contains_key(&name) {
            Assignee::Agent(name)
        } else {
            Assignee::Peer(name)
        }
    }

    fn assignees(
        &self,
        caller: &ActorKey,
        new: &NewTask,
        queue: bool,
    ) -> Attempt<(RoomId, Vec<Assignee>)> {
        let thread = self.thread(&caller.thread)?;
        let mut address = Address::parse(&new.agent);
        let earlier = match self.followed(caller, new)? {
            Ok(earlier) => earlier,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let room = match (&earlier, address.room) {
            (Some(earlier), _) => {
                address = Address { all: false, target: earlier.assignee.name(), room: None };
                Some(earlier.room.clone())
            }
            (None, Some(alias)) => {
                let start = format!("#{alias}:");
                let is_it = |room: &Room| {
                    room.agents.contains(&caller.agent)
                        && room.names().any(|it| it.starts_with(&start))
                };
                self.db
                    .rooms()?
                    .into_iter()
                    .filter(is_it)
                    .max_by_key(|room| room.successor.is_none())
                    .map(|room| room.id)
            }
            (None, None) => Some(thread.room.clone()),
        };
        let nobody =
            |message| Ok(Err(Error::new(Code::NoRecipient, message, "Choose one of `live`.")));
        let Some(room) = room else {
            return nobody(format!("You are in no room that `{}` could mean.", new.agent));
        };
        if let Err(refusal) = self.may_cross(&thread, &room, true)? {
            return Ok(Err(refusal));
        }
        let asker = Asker { agent: Some(&caller.agent), thread: Some(&thread) };
        let names = resolve(self.config, &address, &self.candidates(&room)?, &asker);
        match names.is_empty() {
            false => Ok(Ok((room, names.into_iter().map(|name| self.assignee(name)).collect()))),
            true if queue => Ok(Ok((room, vec![Assignee::Wanted(address.target.to_owned())]))),
            true => nobody(format!("Nobody in the room can take a task for `{}`.", address.target)),
        }
    }

    /// The ended task that a new one follows.
    fn followed(&self, caller: &ActorKey, new: &NewTask) -> Attempt<Option<Task>> {
        let Some(id) = new.follows.as_deref().filter(|id| !id.is_empty()) else {
            return Ok(Ok(None));
        };
        let task = self
            .db
            .find::<Task>(&id.trim().into())?
            .filter(|task| task.calling_actor() == Some(caller));
        let newest =
            task.map(|task| self.task_of(&self.thread(&task.thread)?)).transpose()?.flatten();
        let message = format!(
            "`follows` names {id}, which is no task of yours, or has a round that is still open."
        );
        let refusal = || {
            Error::new(Code::TaskNotFound, message, "Name an ended task, or leave `follows` out.")
        };
        if newest
            .as_ref()
            .map(|task| self.thread(&task.thread))
            .transpose()?
            .is_some_and(|thread| thread.stopped)
        {
            return Ok(Err(Error::new(
                Code::Stopped,
                "A person stopped that task's thread.",
                "Leave `follows` out, or ask a person to write there.",
            )));
        }
        Ok(newest.filter(|task| !task.is_open()).map(Some).ok_or_else(refusal))
    }

    fn new_task(
        &mut self,
        caller: &ActorKey,
        new: &NewTask,
        room: &RoomId,
        assignee: Assignee,
    ) -> Attempt<Task> {
        let parent = self.thread(&caller.thread)?;
        if new.prompt.len() + new.outcome.as_ref().map_or(0, String::len) > MAX_TEXT_BYTES {
            return Ok(Err(Error::new(
                Code::TooLarge,
                "The prompt is over the limit of 256 KiB.",
                "Put it in a file.",
            )));
        }
        if self.actor(caller)?.state.handoff.is_some() {
            return Ok(Err(Error::new(
                Code::NotAccepted,
                "You have handed this thread on.",
                "End your turn.",
            )));
        }
        let accepted = check_accepts(
            self.config,
            assignee.name(),
            &Asker { agent: Some(&caller.agent), thread: Some(&parent) },
        );
        if let Err(refusal) = if accepted.is_ok() { self.spend_budget(caller)? } else { accepted } {
            return Ok(Err(refusal));
        }
        let mut thread = match self.followed(caller, new)? {
            Ok(Some(earlier)) => self.thread(&earlier.thread)?,
            _ => Thread {
                parent: Some(parent.key.clone()),
                request: parent.request.clone(),
                requester: parent.requester.clone(),
                depth: parent.depth + 1,
                ..Thread::new(self.new_id(), room.clone(), ThreadKind::InRoom, self.now)
            },
        };
        let mut task = Task::new(
            self.short_id("task"),
            &thread,
            Caller::Actor(caller.clone()),
            assignee,
            self.now,
        );
        (thread.task, thread.speaker, thread.touched) =
            (Some(task.id.clone()), parent.speaker, self.now);
        self.db.put(&thread)?;
        let limit = self.config.limits.task_deadline;
        let asked = new
            .deadline_minutes
            .and_then(|minutes| Duration::try_from_secs_f64(minutes * 60.0).ok());
        (task.time_left, task.parent) =
            (asked.map_or(limit, |asked| asked.min(limit)), parent.task);
        task.brief = Brief {
            prompt: new.prompt.clone(),
            outcome: new.outcome.clone().filter(|it| !it.is_empty()),
            needs_verdict: new.needs_verdict == Some(true),
            ..Brief::default()
        };
        Ok(Ok(task))
    }

    /// Stores a new task, and the time by which it must have ended.
    pub(super) fn admit(&mut self, task: &Task) -> Result<()> {
        self.db.put(task)?;
        self.touched.extend(task.calling_actor().cloned());
        self.set_timer(
            Due::Expiry(task.id.clone()),
            self.now + self.config.limits.max_backlog_age,
            Some(&task.room),
        )?;
        let summary = format!("{} gave {} a task", task.caller.name(), task.assignee.name());
        self.journal("task_started", task.id.as_str(), Some(&task.room), &summary)
    }

    /// Posts a task that has an assignee, and wakes that.
    pub(super) fn open_task(&mut self, task: Task) -> Result<()> {
        let Some(user) = self
            .config
            .user_of(task.assignee.name())
            .filter(|_| !matches!(task.assignee, Assignee::Wanted(_)))
        else {
            return Ok(());
        };
        let mut thread = self.thread(&task.thread)?;
        let mut mark = Mark {
            task_id: Some(task.id.clone()),
            assignee: Some(user),
            depth: Some(task.depth),
            needs_verdict: task.brief.needs_verdict.then_some(true),
            ..Mark::of(Kind::Task)
        };
        match task.worker() {
            Some(worker) => {
                self.deliver(&worker, InboxItem::Task(task.id.clone()), InboxState::Waiting)?
            }
            None => {
                (mark.text, mark.requester) =
                    (Some(render::task::prompt(&task)), thread.requester.clone());
                (mark.budget, mark.max_depth) = (
                    Some(self.budget_left(&self.thread(&thread.request)?)),
                    Some(self.max_depth(&thread)?),
                );
                mark.deadline_seconds = Some(task.time_left.as_secs().max(1));
            }
        }
        let another_round = thread.root_post.is_some();
        let link = thread.parent.clone().filter(|_| !another_round);
        let callers_root =
            link.as_ref().map(|key| self.thread(key)).transpose()?.and_then(|it| it.root_post);
        let draft = Draft { link, ..Draft::new(mark, render::task::opening(&task, another_round)) };
        let place = if another_round {
            Place::Thread(thread.key.clone())
        } else {
            Place::Root(thread.key.clone())
        };
        let sender =
            task.calling_actor().map_or(task.assignee.name(), |caller| &caller.agent).to_owned();
        let post = self.post(&sender, &task.room, place, draft, callers_root)?;
        thread.handed_to = None;
        thread.root_post.get_or_insert_with(|| post.clone());
        self.db.put(&thread)?;
        self.move_task(&task, Move::Posted(post)).map(drop)
    }

    /// Starts the queued tasks that somebody can take now.
    pub(super) fn start_wanted_tasks(&mut self) -> Result<()> {
        for task in self.db.open_tasks_for(None)? {
            let thread = self.thread(&task.thread)?;
            let asker = Asker { agent: Some(task.caller.name()), thread: Some(&thread) };
            let address = Address { all: false, target: task.assignee.name(), room: None };
            let found = resolve(self.config, &address, &self.candidates(&task.room)?, &asker).pop();
            if let Some(name) =
                found.filter(|name| check_accepts(self.config, name, &asker).is_ok())
            {
                let task = self.move_task(&task, Move::Found(self.assignee(name)))?;
                self.open_task(task)?;
            }
        }
        Ok(())
    }
}
