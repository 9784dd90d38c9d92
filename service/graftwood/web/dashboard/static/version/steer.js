// The Steer tab. A step is kept only once the server has previewed it, and until its version is made.
import { confirmed } from "../common/forms.js";
import { clearRefusal, rewordMessages, showRefusal } from "../common/messages.js";
import { ask, goTo } from "../common/requests.js";
import { Viewer } from "../viewer/viewer.js";
import { bodyOf, stepOf } from "./steer-steps.js";

const [tab, effect, panel, stepsForm, saveForm] = ["steer", "effect", "steered-node", "steps", "save"].map((id) => document.getElementById(id));
const { url } = tab.dataset, { note, csrf_token: token } = saveForm.elements;
const key = `steer ${tab.dataset.version}`;
const pending = { steps: [], note: "", job: null, ...JSON.parse(localStorage.getItem(key)) };
let isBusy = false;

function post(path, body) {
  const headers = { "Content-Type": "application/json", "X-CSRF-Token": token.value };
  return ask(path, { method: "POST", headers, body: JSON.stringify(body) });
}

class SteeredViewer extends Viewer {
  fetch(query, path = "") { return post(`${url}/steer/nodes${path}?${new URLSearchParams(query)}`, bodyOf(pending.steps)); }
}
const viewer = new SteeredViewer(document.getElementById("steered"));
const heading = () => panel.querySelector("[data-node]");
const chosenNode = () => Number(heading()?.dataset.node ?? 0);
const hasRows = (steps) => "hasRows" in tab.dataset || steps.some((step) => step.dataset);

function keep(changes) {
  Object.assign(pending, changes);
  if (pending.steps.length || pending.note) localStorage.setItem(key, JSON.stringify(pending));
  else localStorage.removeItem(key);
  const count = pending.steps.length;
  for (const button of [...stepsForm.elements, saveForm.querySelector("button")]) button.disabled = !count;
  stepsForm.querySelector("[role=status]").textContent = count ? `${count} ${count === 1 ? "step" : "steps"} not saved` : "";
}

// One thing at a time: a node's number means nothing once an earlier edit has changed the tree.
async function attempt(form, work) {
  if (isBusy) return;
  isBusy = true;
  tab.ariaBusy = "true";
  for (const each of tab.querySelectorAll("form")) clearRefusal(each);
  try {
    await work();
  } catch (failure) {
    showRefusal(form, new Error(failure.message.replace(/edits\[(\d+)\]/, (_, at) => `Edit ${Number(at) + 1}`)));
  } finally {
    isBusy = false;
    tab.ariaBusy = null;
  }
}

// Shows the tree after these steps, at a node. If they are refused, all stays as it was.
async function show(steps, node = 0) {
  effect.innerHTML = hasRows(steps) ? await post(`${url}/steer/effect`, bodyOf(steps)) : ""; // our templates escape users' text
  rewordMessages(effect);
  keep({ steps });
  for (const part of tab.querySelectorAll(".drawn, .with-rows, #steered-node")) part.hidden = !hasRows(steps);
  if (!hasRows(steps)) return;
  panel.replaceChildren();
  await viewer.start();
  await viewer.select(await viewer.reveal([node]));
}

async function takeStep(form, button) {
  const step = stepOf(form, button, chosenNode());
  await show([...pending.steps, step], step.dataset ? 0 : chosenNode());
  if (step.op) heading().focus({ preventScroll: true });
}

// Undoing is never refused, or steps that no longer apply could not be got rid of.
async function undo(button) {
  const isAll = button.value === "discard", { steps } = pending;
  if (isAll && !(await confirmed("Discard all the edits that are not saved?"))) return;
  keep({ steps: isAll ? [] : steps.slice(0, -1) });
  await show(pending.steps, isAll ? 0 : steps.at(-1).node);
  if (button.disabled) heading()?.focus({ preventScroll: true });
}

async function save() {
  if (!pending.job) keep({ job: (await post(`/api/v1${url}/edit`, { ...bodyOf(pending.steps), note: note.value })).id });
  await openSaved();
}

async function openSaved() {
  const link = Object.assign(saveForm.querySelector("a"), { href: `/jobs/${pending.job}`, hidden: false });
  try {
    let job;
    while (["queued", "running"].includes((job = await ask(`/api/v1/jobs/${pending.job}`)).state)) await new Promise((done) => setTimeout(done, 300));
    keep({ job: null });
    if (job.state !== "succeeded") throw new Error(job.error?.detail ?? "The job was cancelled, so nothing was saved.");
    keep({ steps: [], note: "" });
    goTo(`/models/${job.model}/versions/${job.result.version}`);
  } catch (failure) {
    if (failure.status === 404) keep({ job: null });
    throw failure;
  } finally {
    link.hidden = true;
  }
}

async function picture(feature) {
  const node = viewer.selected, { scrollTop } = panel.querySelector(".candidates");
  const html = await viewer.fetch({ feature }, `/${chosenNode()}`);
  if (node !== viewer.selected) return;
  panel.innerHTML = html;
  panel.querySelector(".candidates").scrollTop = scrollTop;
  panel.querySelector("[aria-pressed=true]").focus({ preventScroll: true });
}

tab.addEventListener("submit", (event) => {
  event.preventDefault();
  const { target: form, submitter: button } = event;
  attempt(form, () => (form === saveForm ? save() : form === stepsForm ? undo(button) : takeStep(form, button)));
});

panel.addEventListener("click", ({ target }) => {
  const { feature, threshold } = target.closest("button")?.dataset ?? {}, form = panel.querySelector("form");
  if (feature) attempt(form, () => picture(JSON.parse(feature)));
  if (threshold) Object.assign(form.elements.threshold, { value: threshold }).focus();
});

note.value = pending.note;
note.oninput = () => keep({ note: note.value });
keep({});
await attempt(stepsForm, () => show(pending.steps, Number(new URLSearchParams(location.search).get("node"))));
if (pending.job) attempt(saveForm, openSaved);
