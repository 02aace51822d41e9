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
  return seconds < 120 ? `${seconds} s` : seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
};

/** One request's tasks as a tree, on a time line that they share. @type {(entries: object[], now: number) => HTMLElement} */
function request(entries, now) {
  const times = ({ task }) => [Date.parse(task.created_at), task.ended_at ? Date.parse(task.ended_at) : now];
  const all = entries.flatMap(times);
  const [start, length] = [Math.min(...all), Math.max(Math.max(...all) - Math.min(...all), 1)];
  const rows = (entry, depth) => {
    const { task, link } = entry;
    const [from, to] = times(entry);
    const state = task.status === "complete" ? (task.verdict ?? task.status) : task.status;
    const bar = element("div", `bar ${state}`);
    Object.assign(bar.style, { marginLeft: `${((from - start) / length) * 99}%`, width: `${((to - from) / length) * 99}%` });
    const title = link ? Object.assign(element("a", "", task.title), { href: link, rel: "noreferrer" }) : task.title;
    const name = element("div", "name", depth ? "└ " : "", element("b", "", task.assignee), " ", title);
    name.style.paddingLeft = `${depth}rem`;
    name.title = task.summary ?? task.title;
    const row = element("div", "task", name, state.replace("_", " "), element("div", "track", bar), element("small", "", span(to - from)));
    return [row, ...entries.filter((it) => it.task.parent === task.task_id).flatMap((child) => rows(child, depth + 1))];
  };
  const tops = entries.filter(({ task }) => !entries.some((it) => it.task.task_id === task.parent));
  const heading = element("div", "soft", `From ${tops[0].task.caller}, ${new Date(start).toLocaleString()}`);
  return element("div", "card", heading, ...tops.flatMap((top) => rows(top, 0)));
}

/** @type {(state: object) => void} */
function draw({ now, status, resources, tasks }) {
  fill("state", [`${status.ready ? "ready" : "starting"}${status.outbox ? `, ${status.outbox} posts wait` : ""}`]);
  fill("blockers", status.blockers.map((it) => element("div", "card blocker", element("b", "", it.code), ` ${it.message}`, element("div", "soft", it.fix))));
  fill("agents", status.agents.map(({ name }) => {
    const states = status.threads.filter((it) => it.agent === name && it.state !== "idle").map((it) => it.state);
    const counts = [...new Set(states)].map((state) => `${states.filter((it) => it === state).length} ${state}`);
    return element("div", "card", element("b", "", name), element("div", "soft", counts.join(", ") || "idle"));
  }));
  const resource = ({ name, slots, claims }) => {
    const held = claims.filter((it) => ["granted", "offered"].includes(it.status)).length;
    const lines = claims.map((it) => element("div", "soft", `${it.status}: ${it.holder}, ${it.minutes} min, ${it.priority}: ${it.reason}`));
    return element("div", "card", element("b", "", name), ` ${held} of ${slots} in use`, ...lines);
  };
  fill("resources", resources.length ? [element("h2", "", "Capacity"), ...resources.map(resource)] : []);
  const keys = [...new Set(tasks.map((it) => it.task.request))].reverse();
  const requests = keys.map((key) => request(tasks.filter((it) => it.task.request === key), Date.parse(now)));
  fill("requests", requests.length ? requests : [element("p", "soft", "No task has been started yet.")]);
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
