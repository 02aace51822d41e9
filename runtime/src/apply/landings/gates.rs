//! Chooses a landing's gates, and gives them their tasks.

use std::{collections::BTreeSet, path::PathBuf};

use taskloom_context_mcp::actions::Notify;

use crate::{
    Result,
    apply::{
        tasks::{end, open},
        tx::Tx,
    },
    decide::gates::{self, Candidate, needs_task},
    model::*,
    render::landing::{gate as words, refusal},
};

/// The gates, or the entry of `reviews` or `checks` that nobody can stand for. `workdirs` are in
/// the change's repository.
pub fn choose(
    tx: &Tx<'_>,
    landing: &Landing,
    workdirs: &BTreeSet<PathBuf>,
) -> Result<Result<Vec<Gate>, String>> {
    let thread = tx.thread(&landing.author.thread)?;
    let room = tx.room(&landing.room)?;
    let chosen = match gates::choose(tx.config, &landing.rules, &thread, &team(tx, landing, &room)?)
    {
        Ok(chosen) => chosen,
        Err(entry) => return Ok(Err(entry.to_owned())),
    };
    let gate = |(agent, kind): (String, GateKind)| {
        let own = tx.config.agents.get(&agent).map(|it| room.workdir(tx.config, it));
        let is_beside = own.is_some_and(|own| workdirs.contains(&own));
        Gate { agent, kind, workdir: (!is_beside).then(|| landing.workdir.clone()), task: None }
    };
    Ok(Ok(chosen.into_iter().map(gate).collect()))
}

fn team<'a>(tx: &Tx<'a>, landing: &Landing, room: &Room) -> Result<Vec<Candidate<'a>>> {
    let actors = tx.db.actors_in(&landing.author.thread)?;
    // The agents of a thread share its worktree. One that was only asked something there later
    // is no author.
    let first = tx.db.first_actor_in(&landing.author.thread)?.map(|actor| actor.key);
    let has_written = |actor: &Actor| {
        let was_in_charge = actor.state.has_handed_on || Some(&actor.key) == first.as_ref();
        was_in_charge && actor.state.worktree.is_some()
    };
    let children = tx.db.children(&landing.author.thread)?;
    let earlier: Vec<_> = children.into_iter().filter_map(|thread| thread.gate).collect();
    let mut team = Vec::new();
    for (name, agent) in &tx.config.agents {
        let actor = actors.iter().find(|actor| actor.key.agent == *name);
        let is_in_room = room.agents.contains(name);
        let is_configured = room.names().any(|it| agent.rooms.iter().any(|own| own == it));
        team.push(Candidate {
            name,
            is_author: *name == landing.author.agent || actor.is_some_and(has_written),
            is_in_room,
            belongs_in_room: is_in_room || is_configured,
            drawbacks: (tx.unavailable.contains_key(name), actor.is_some(), tx.db.load_of(name)?),
            has_been: earlier.iter().filter(|it| it.agent == *name).map(|it| it.kind).collect(),
        });
    }
    Ok(team)
}

/// Starts the tasks that its round lacks. Returns whether it lacked any.
pub fn start_round(tx: &mut Tx<'_>, landing: &Landing) -> Result<bool> {
    let Some(round) = &landing.round else { return Ok(false) };
    let mut gates = landing.gates.clone();
    let lacking: Vec<_> = gates.iter_mut().filter(|gate| needs_task(gate, round)).collect();
    if lacking.is_empty() {
        return Ok(false);
    }
    let here = tx.room(&landing.room)?.agents;
    let is_gone = |agent: &String| !here.contains(agent) || !tx.config.agents.contains_key(agent);
    if let Some(gone) = lacking.iter().find(|gate| is_gone(&gate.agent)) {
        tx.call_off(&landing.id, refusal::nobody_for(&gone.agent))?;
        return Ok(true);
    }
    for gate in lacking {
        gate.task = Some(give_task(tx, landing, round, gate)?);
    }
    tx.put(&Landing { gates, ..tx.db.get(&landing.id)? })?;
    Ok(true)
}

/// Ends the tasks that are still open.
pub fn dismiss(tx: &mut Tx<'_>, landing: &Landing, reason: Reason) -> Result<()> {
    for task in landing.gates.iter().filter_map(|gate| gate.task.as_ref()) {
        if tx.db.find::<Task>(&task.id)?.is_some() {
            end::task(tx, &task.id, Outcome::cancelled(reason))?;
        }
    }
    Ok(())
}

fn give_task(tx: &mut Tx<'_>, landing: &Landing, round: &Merged, gate: &Gate) -> Result<GateTask> {
    let parent = tx.thread(&landing.author.thread)?;
    let mut thread = thread_for(tx, &parent, gate)?;
    let round_before = tx.task_of(&thread)?.and_then(|task| task.brief.snapshot);

    let caller = Caller::Actor(landing.author.clone());
    let assignee = Assignee::Agent(gate.agent.clone());
    let mut task = Task::new(tx.short_id("task"), &thread, caller, assignee, tx.now);
    task.gate = Some((landing.id.clone(), gate.kind));
    task.parent = landing.task.clone();
    task.asked_at = landing.asked_at;
    task.notify = Notify::None;
    task.time_left = tx.config.limits.task_deadline;
    task.brief = words::brief(landing, round, gate.kind);
    task.brief.snapshot = Some(Snapshot {
        repository: landing.change.as_ref().map(|it| it.repository.clone()).unwrap_or_default(),
        commit: round.commit.clone(),
        base: Some(round.parent.clone()),
        previous: round_before.map(|snapshot| snapshot.commit),
        of_worktree: true,
        same_files: None,
    });

    thread.task = Some(task.id.clone());
    thread.speaker = parent.speaker;
    thread.touched = tx.now;
    tx.put(&thread)?;
    open::admit(tx, &task)?;
    open::post(tx, &task)?;
    Ok(GateTask { id: task.id, thread: thread.key, commit: round.commit.clone() })
}

/// A gate keeps its thread, and so its session, unless a person has stopped that.
fn thread_for(tx: &mut Tx<'_>, parent: &Thread, gate: &Gate) -> Result<Thread> {
    let Gate { agent, kind, workdir, .. } = gate.clone();
    let wanted = Some(GateThread { agent, kind, workdir });
    let mut children = tx.db.children(&parent.key)?.into_iter().rev();
    let Some(thread) = children.find(|thread| thread.gate == wanted && !thread.stopped) else {
        return Ok(Thread {
            gate: wanted,
            ..parent.child(tx.new_id(), parent.room.clone(), tx.now)
        });
    };
    // After a restore, the room may have shown a later round than the store knows.
    if let Some(task) = &thread.task {
        end::task(tx, task, Outcome::failed(Reason::Lost, ""))?;
    }
    tx.thread(&thread.key)
}
