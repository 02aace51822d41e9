// Draws the daemon's state every two seconds. Text goes in as text nodes alone, never as markup.
"use strict";

/** @type {(tag: string, className: string, ...children: (Node | string)[]) => HTMLElement} */
const element = (tag, className, ...children) => {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
};

/** @type {(id: string, nodes: (Node | string)[]) => void} */
const fill = (id, nodes) => document.getElementById(id).replaceChildren(...nodes);

/** @type {(milliseconds: number) => string} */
const span = (milliseconds) => {
  const seconds = Math.round(milliseconds / 1000);
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return `${Math.round(seconds / 3600)} h`;
};

/** @type {(entry: object, depth: number) => HTMLElement} */
function taskName({ task, link }, depth) {
  let title = task.title;
  if (link) {
    title = Object.assign(element("a", "", task.title), { href: link, rel: "noreferrer" });
  }
  const branch = depth ? "└ " : "";
  const name = element("div", "name", branch, element("b", "", task.assignee), " ", title);
  name.style.paddingLeft = `${depth}rem`;
  name.title = task.summary ?? task.title;
  return name;
}

/**
 * One request's tasks as a tree, on a time line that they share.
 * @type {(entries: object[], now: number) => HTMLElement}
 */
function requestCard(entries, now) {
  const times = ({ task }) => [
    Date.parse(task.created_at),
    task.ended_at ? Date.parse(task.ended_at) : now,
  ];
  const all = entries.flatMap(times);
  const start = Math.min(...all);
  const length = Math.max(Math.max(...all) - start, 1);
  const rows = (entry, depth) => {
    const { task } = entry;
    const [from, to] = times(entry);
    const state = task.status === "complete" ? (task.verdict ?? task.status) : task.status;
    const bar = element("div", `bar ${state}`);
    bar.style.marginLeft = `${((from - start) / length) * 99}%`;
    bar.style.width = `${((to - from) / length) * 99}%`;
    const track = element("div", "track", bar);
    const took = element("small", "", span(to - from));
    const name = taskName(entry, depth);
    const row = element("div", "task", name, state.replace("_", " "), track, took);
    const children = entries.filter((it) => it.task.parent === task.task_id);
    return [row, ...children.flatMap((child) => rows(child, depth + 1))];
  };
  const tops = entries.filter(({ task }) => !entries.some((it) => it.task.task_id === task.parent));
  const began = new Date(start).toLocaleString();
  const heading = element("div", "soft", `From ${tops[0].task.caller}, ${began}`);
  return element("div", "card", heading, ...tops.flatMap((top) => rows(top, 0)));
}

/** @type {(blocker: object) => HTMLElement} */
function blockerCard({ code, message, fix }) {
  const advice = element("div", "soft", fix);
  return element("div", "card blocker", element("b", "", code), ` ${message}`, advice);
}

/** @type {(name: string, threads: object[]) => HTMLElement} */
function agentCard(name, threads) {
  const busy = threads.filter((it) => it.agent === name && it.state !== "idle");
  const states = busy.map((it) => it.state);
  const count = (state) => `${states.filter((it) => it === state).length} ${state}`;
  const summary = [...new Set(states)].map(count).join(", ") || "idle";
  return element("div", "card", element("b", "", name), element("div", "soft", summary));
}

/** @type {(resource: object) => HTMLElement} */
function resourceCard({ name, slots, claims }) {
  const held = claims.filter((it) => ["granted", "offered"].includes(it.status)).length;
  const line = ({ status, holder, minutes, priority, reason }) =>
    element("div", "soft", `${status}: ${holder}, ${minutes} min, ${priority}: ${reason}`);
  const use = ` ${held} of ${slots} in use`;
  return element("div", "card", element("b", "", name), use, ...claims.map(line));
}

/** @type {(state: object) => void} */
function draw({ now, status, resources, tasks }) {
  const waiting = status.outbox ? `, ${status.outbox} posts wait` : "";
  fill("state", [`${status.ready ? "ready" : "starting"}${waiting}`]);
  fill("blockers", status.blockers.map(blockerCard));
  fill("agents", status.agents.map(({ name }) => agentCard(name, status.threads)));
  const heading = resources.length ? [element("h2", "", "Capacity")] : [];
  fill("resources", [...heading, ...resources.map(resourceCard)]);
  const keys = [...new Set(tasks.map((it) => it.task.request))].reverse();
  const tasksOf = (key) => tasks.filter((it) => it.task.request === key);
  const cards = keys.map((key) => requestCard(tasksOf(key), Date.parse(now)));
  fill("requests", cards.length ? cards : [element("p", "soft", "No task has been started yet.")]);
}

async function refresh() {
  try {
    const reply = await fetch(`state${location.search}`);
    if (reply.ok) draw(await reply.json());
    else fill("state", [(await reply.json()).error.fix]);
  } catch {
    fill("state", ["the daemon does not answer"]);
  }
  setTimeout(refresh, 2000);
}

refresh();
