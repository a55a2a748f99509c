// Keeps the page live. The server renders everything; the only text added here is a stream's.

import { morph } from "./morph.js";

const REFRESH_MS = 1000;
const STREAM_MS = 200;
const LONGEST_STREAM = 2_000_000;

const main = document.getElementById("main");
const live = document.getElementById("live");
const trouble = document.getElementById("trouble");

const isLive = () => !document.hidden && live.getAttribute("aria-pressed") === "true";
const get = (url) => fetch(url, { signal: AbortSignal.timeout(20_000) });

// Runs a step again and again, each time after the pause that it returns.
async function repeat(step, usualPause) {
  let pause = usualPause;
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    pause = (isLive() ? await step().catch(lostContact) : null) ?? usualPause;
  }
}

function report(problem) {
  trouble.hidden = !problem;
  const message = problem ? `${problem}. What you see may be out of date.` : "";
  if (trouble.textContent !== message) trouble.textContent = message;
}

function lostContact() {
  report("The dashboard does not answer");
  return REFRESH_MS;
}

async function refresh() {
  const response = await get(location.href);
  if (response.status === 401) return location.reload();
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) return report(page.getElementById("problem").textContent);
  report(null);
  document.title = page.title;
  morph(main, page.getElementById("main"));
}

async function followStream() {
  const view = document.getElementById("stream");
  if (!view) return;
  const { source, generation = 0, start = 0 } = view.dataset;
  const response = await get(`${source}?start=${start}&generation=${generation}`);
  if (!response.ok) return REFRESH_MS;
  const page = await response.json();

  const atEnd = view.scrollHeight - view.scrollTop - view.clientHeight < 8;
  if (page.generation !== Number(generation)) view.replaceChildren();
  if (page.text) {
    view.append(page.text);
    view.normalize();
    const excess = view.firstChild.length - LONGEST_STREAM;
    if (excess > 0) view.firstChild.replaceData(0, excess, "…");
    if (atEnd) view.scrollTop = view.scrollHeight;
  }
  Object.assign(view.dataset, { generation: page.generation, start: page.next });
  // A job that has ended can still be retried.
  return page.ended ? 5 * REFRESH_MS : STREAM_MS;
}

// The printed link has the token in its fragment, which reaches no server and no log.
function takeToken() {
  if (!location.hash.startsWith("#token=")) return;
  const token = location.hash.slice("#token=".length);
  history.replaceState(null, "", location.pathname + location.search);
  const form = document.getElementById("sign-in");
  if (form) {
    form.elements.token.value = token;
    form.submit();
  }
}

takeToken();
addEventListener("hashchange", takeToken);

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input") || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  document.getElementById("go")?.focus();
});

live?.addEventListener("click", () => {
  live.setAttribute("aria-pressed", live.getAttribute("aria-pressed") !== "true");
});

// A search that has found nothing so far goes on by itself.
const further = document.querySelector("a[data-follow]");
if (further) {
  location.replace(further.href);
} else if (main.hasAttribute("data-live")) {
  repeat(refresh, REFRESH_MS);
  repeat(followStream, STREAM_MS);
}
