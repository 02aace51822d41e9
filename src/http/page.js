// Draws the daemon's state, or one thread's log, every two seconds. Text goes in as text nodes
// alone, never as markup.
"use strict";

/** @typedef {Node | string} Child */
/** @typedef {{links: Record<string, string>, now: number, start: number, end: number}} Scale */

const LOG = "#log=";

/** @type {(tag: string, className: string, ...children: Child[]) => HTMLElement} */
function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

/** @type {(text: string, href?: string) => Child} */
function link(text, href) {
  if (!/^(https?:|#)/.test(href ?? "")) return text;
  return Object.assign(element("a", "", text), { href, rel: "noreferrer" });
}

/** @type {(heading: string, cards: Node[]) => Node[]} */
const section = (heading, cards) => (cards.length ? [element("h2", "", heading), ...cards] : []);

/** @type {(amount?: number) => string} */
function dollars(amount) {
  if (amount == null) return "";
  return `$${amount.toFixed(amount > 0 && amount < 0.005 ? 4 : 2)}`;
}

/** @type {(milliseconds: number) => string} */
function span(milliseconds) {
  const seconds = Math.round(milliseconds / 1000);
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return `${Math.round(seconds / 3600)} h`;
}

/** @type {(work: object, now: number) => number[]} */
const times = (work, now) => [
  Date.parse(work.created_at),
  work.ended_at ? Date.parse(work.ended_at) : now,
];

/**
 * A task's or a landing's bar, on the time line of its request, and how long it took.
 * @type {(work: object, state: string, scale: Scale) => Node[]}
 */
function timing(work, state, { now, start, end }) {
  const [from, to] = times(work, now);
  const percent = (time) => `${(time / Math.max(end - start, 1)) * 98}%`;
  const bar = element("div", `bar state ${state}`);
  bar.style.marginLeft = percent(from - start);
  bar.style.width = percent(to - from);
  return [element("div", "track", bar), element("small", "", span(to - from))];
}

/** @type {(name: Child[], state: string, more: {timed?: Node[], cost?: number, log?: string}) => HTMLElement} */
function row(name, state, { timed, cost, log }) {
  const facts = element(
    "div",
    "facts",
    element("span", `state ${state}`, state.replaceAll("_", " ")),
    ...(timed ?? [element("span", ""), element("span", "")]),
    element("span", "", dollars(cost)),
    log ? link("log", LOG + log) : element("span", ""),
  );
  return element("div", "row", element("div", "name", ...name), facts);
}

/** @type {(task: object, thread: object, scale: Scale) => HTMLElement} */
function taskRow(task, thread, scale) {
  const state = task.status === "complete" ? (task.verdict ?? task.status) : task.status;
  const name = [element("b", "", task.assignee), " ", link(task.title, scale.links[thread.key])];
  const timed = timing(task, state, scale);
  const node = row(name, state, { timed, cost: task.cost, log: thread.key });
  node.title = task.summary ?? "";
  return node;
}

/** @type {(landing: object) => Child[]} */
function landingName({ into, title, url, commit }) {
  const landed = commit ? [" ", element("small", "", commit.slice(0, 10))] : [];
  return [element("b", "", `→ ${into}`), " ", link(title, url), ...landed];
}

/** @type {(landing: object, scale: Scale) => HTMLElement} */
const landingRow = (landing, scale) =>
  row(landingName(landing), landing.status, { timed: timing(landing, landing.status, scale) });

/**
 * What began in a thread, in the order that it did. A landing's gates stand below it.
 * @type {(thread: object, scale: Scale) => Node[]}
 */
function below(thread, scale) {
  const gateOf = (child, landing) =>
    landing.gates.find((gate) => child.tasks.some((task) => task.task_id === gate.task_id));
  const landingOf = (child) => thread.landings.findLast((landing) => gateOf(child, landing));
  // A gate's prompt is always the same, so its kind stands for it.
  const rows = (child, kind) => [
    ...child.tasks.map((task) => taskRow({ ...task, title: kind ?? task.title }, child, scale)),
    ...below(child, scale),
  ];
  const branches = [];
  for (const child of thread.threads.filter((it) => !landingOf(it))) {
    branches.push({ at: child.tasks[0]?.created_at, nodes: rows(child) });
  }
  for (const landing of thread.landings) {
    const own = thread.threads.filter((child) => landingOf(child) === landing);
    const gates = own.flatMap((child) => rows(child, gateOf(child, landing).kind));
    const nodes = [landingRow(landing, scale), element("div", "below", ...gates)];
    branches.push({ at: landing.created_at, nodes });
  }
  branches.sort((one, other) => Date.parse(one.at) - Date.parse(other.at));
  return [element("div", "below", ...branches.flatMap((branch) => branch.nodes))];
}

/** @type {(thread: object) => object[]} */
const allThreads = (thread) => [thread, ...thread.threads.flatMap(allThreads)];

/** @type {(request: object, links: Record<string, string>, now: number) => HTMLElement} */
function requestCard(request, links, now) {
  const { thread } = request;
  const threads = allThreads(thread);
  const all = threads.flatMap((it) => [...it.tasks, ...it.landings]).flatMap((it) => times(it, now));
  const scale = { links, now, start: Math.min(...all), end: Math.max(...all) };

  let state = threads.some((it) => it.is_busy) ? "open" : "idle";
  if (request.awaits_approval) state = "at_its_limit";
  const title = element("b", "", link(request.title || "A request", links[thread.key]));
  const heading = row([title], state, { cost: request.cost, log: thread.key });

  const asker = request.requester ?? thread.tasks[0]?.caller ?? "";
  const costs = Object.entries(request.cost_by_agent).map(([agent, it]) => `${agent} ${dollars(it)}`);
  const facts = [asker, new Date(request.active_at).toLocaleString(), ...costs].join(" · ");
  const own = thread.tasks.map((task) => taskRow(task, thread, scale));
  return element("div", "card", heading, element("small", "", facts), ...own, ...below(thread, scale));
}

/** @type {(landings: object[]) => Node[]} */
function queueCards(landings) {
  const line = (landing) => {
    const place = landing.place ? `${landing.place}. ` : "";
    return row([place, ...landingName(landing), " ", element("small", "", landing.agent)], landing.status, {});
  };
  const last = Number.MAX_SAFE_INTEGER;
  const inOrder = landings.toSorted((one, other) => (one.place ?? last) - (other.place ?? last));
  const branches = Map.groupBy(inOrder, ({ room, into }) => `${room} ${into}`);
  return [...branches.values()].map((queue) => element("div", "card", ...queue.map(line)));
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

/** @type {(state: object) => {heading: string, nodes: Node[]}} */
function overview({ now, status, today, resources, landings, requests, links }) {
  const facts = [status.ready ? "ready" : "starting"];
  if (status.draining) facts[0] = "draining";
  if (status.outbox) facts.push(`${status.outbox} posts wait`);
  if (today.limit) facts.push(`${dollars(today.cost)} of ${dollars(today.limit)} today`);
  else if (today.cost) facts.push(`${dollars(today.cost)} today`);

  const agents = status.agents.map(({ name }) => agentCard(name, status.threads));
  const cards = requests.map((request) => requestCard(request, links, Date.parse(now)));
  const nodes = [
    ...status.blockers.map(blockerCard),
    element("div", "agents", ...agents),
    ...section("Landing queue", queueCards(landings)),
    ...section("Capacity", resources.map(resourceCard)),
    ...section("Requests", cards.length ? cards : [element("p", "soft", "Nobody has asked for anything yet.")]),
  ];
  return { heading: facts.join(" · "), nodes };
}

/** @type {(log: object) => {heading: string, nodes: Node[]}} */
function logView({ entries }) {
  const card = ({ at, agent, kind, text }) => {
    const when = element("small", "", ` ${agent} · ${new Date(at).toLocaleString()}`);
    return element("div", `card ${kind}`, element("b", "", kind), when, element("pre", "", text));
  };
  const none = [element("p", "soft", "No turn has run here in the last 14 days.")];
  const back = element("p", "", link("← All requests", "#"));
  return { heading: "a thread's log", nodes: [back, ...(entries.length ? entries.map(card) : none)] };
}

/**
 * What has not changed stays, with its selection and how far it is scrolled.
 * @type {(nodes: Node[]) => void}
 */
function show(nodes) {
  const view = document.getElementById("view");
  nodes.forEach((node, place) => {
    const old = view.childNodes[place];
    if (!old) view.append(node);
    else if (!old.isEqualNode(node)) old.replaceWith(node);
  });
  while (view.childNodes.length > nodes.length) view.lastChild.remove();
}

/** @type {() => Promise<void>} */
async function refresh() {
  const { hash, search } = location;
  const isLog = hash.startsWith(LOG);
  const path = isLog ? `log/${encodeURIComponent(hash.slice(LOG.length))}` : "state";
  const state = document.getElementById("state");
  let body;
  try {
    body = await (await fetch(path + search)).json();
  } catch {
    body = { error: { message: "The daemon does not answer.", fix: "" } };
  }
  if (hash !== location.hash) return;
  if (body.error) {
    state.textContent = `${body.error.message} ${body.error.fix}`;
    return;
  }
  const { heading, nodes } = isLog ? logView(body) : overview(body);
  state.textContent = heading;
  show(nodes);
}

/** @type {() => Promise<void>} */
async function keepFresh() {
  await refresh();
  setTimeout(keepFresh, 2000);
}

addEventListener("hashchange", refresh);
keepFresh();
