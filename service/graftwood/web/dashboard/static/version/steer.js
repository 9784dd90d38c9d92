// The Steer tab. A step is kept only once the server has previewed it, and until its version is made.
import { confirmed } from "../common/forms.js";
import { clearRefusal, rewordMessages, showRefusal } from "../common/messages.js";
import { ask, goTo } from "../common/requests.js";
import { Viewer } from "../viewer/viewer.js";
import { bodyOf, stepOf } from "./steer-steps.js";

const [tab, effect, panel, stepsForm, saveForm] = ["steer", "effect", "steered-node", "steps", "save"].map((id) => document.getElementById(id));
const { url } = tab.dataset, { note, csrf_token: token } = saveForm.elements;
const base = JSON.parse(tab.dataset.body), key = `steer ${tab.dataset.version}`;
// Every tab on this version shares it. `saving` names one attempt to save just these steps, and `job` is its job.
const stored = () => ({ steps: [], note: "", saving: null, job: null, ...JSON.parse(localStorage.getItem(key)) });
const areSame = (steps, others) => JSON.stringify(steps) === JSON.stringify(others);
let shown = stored().steps, isBusy = false;

function post(path, body, more = {}) {
  const headers = { "Content-Type": "application/json", "X-CSRF-Token": token.value, ...more };
  return ask(path, { method: "POST", headers, body: JSON.stringify(body) });
}

class SteeredViewer extends Viewer {
  fetch(query, path = "") { return post(`${url}/steer/nodes${path}?${new URLSearchParams(query)}`, bodyOf(shown, base)); }
}
const viewer = new SteeredViewer(document.getElementById("steered"));
const heading = () => panel.querySelector("[data-node]");
const chosenNode = () => Number(heading()?.dataset.node ?? 0);
const hasRows = (steps) => "hasRows" in tab.dataset || steps.some((step) => step.dataset);

function keep(changes) {
  const pending = { ...stored(), ...changes };
  if (pending.steps.length || pending.note) localStorage.setItem(key, JSON.stringify(pending));
  else localStorage.removeItem(key);
}

// An earlier attempt to save did not have this change, so it no longer counts.
const change = (changes) => keep({ ...changes, saving: null, job: null });

function countSteps() {
  const count = shown.length;
  for (const button of [...stepsForm.elements, saveForm.querySelector("button")]) button.disabled = !count;
  stepsForm.querySelector("[role=status]").textContent = count ? `${count} ${count === 1 ? "step" : "steps"} not saved` : "";
}

function requireCurrent() {
  if (!areSame(shown, stored().steps)) throw new Error("Another tab changed the pending edits, so this was not done. They are shown now.");
}

// A refit's refusal lists the edits that would mend it.
function refuse(form, failure, steps) {
  const [message, mends] = failure.message.split(" Add these edits: ");
  const mend = () => attempt(stepsForm, () => commit([...steps, ...JSON.parse(mends)]));
  const numbered = message.replace(/^edits\[(\d+)\][.:]? ?/, (_, at) => (form === stepsForm || form === saveForm || form.dataset.step === "refit" ? `Edit ${Number(at) + 1}: ` : ""));
  showRefusal(form.isConnected ? form : stepsForm, Object.assign(new Error(numbered), { remedies: mends ? { "Remove the empty branches": mend } : {} }));
}

// One thing at a time: a node's number means nothing once an earlier edit has changed the tree.
async function attempt(form, work) {
  if (isBusy) return;
  isBusy = true;
  tab.ariaBusy = "true";
  for (const each of tab.querySelectorAll("form")) clearRefusal(each);
  let failure = await work().then(() => null, (error) => error);
  while (!areSame(shown, stored().steps)) await show(stored().steps).catch((error) => (failure ??= error));
  if (failure) refuse(form, failure, failure.steps);
  isBusy = false;
  tab.ariaBusy = null;
}

// `node` is one of the version's own tree, which the answer finds in the edited one.
const effectOf = async (steps, node = 0) => (hasRows(steps) ? post(`${url}/steer/effect?node=${node}`, bodyOf(steps, base)) : "");

// Shows the tree after these steps, at a node.
async function show(steps, node = 0, effectHtml = effectOf(steps)) {
  shown = steps;
  countSteps();
  effect.innerHTML = await effectHtml; // our templates escape users' text
  rewordMessages(effect);
  for (const part of tab.querySelectorAll(".drawn, .with-rows, #steered-node")) part.hidden = !hasRows(steps);
  if (!hasRows(steps)) return;
  panel.replaceChildren();
  await viewer.start();
  await viewer.select(await viewer.reveal([node ?? Number(effect.querySelector("table").dataset.opened)]));
}

// Keeps these steps in place of those shown. If they are refused, all stays as it was.
async function commit(steps, node) {
  const effectHtml = await effectOf(steps).catch((failure) => { throw Object.assign(failure, { steps }); });
  requireCurrent();
  change({ steps });
  await show(steps, node, effectHtml);
}

async function takeStep(form, button) {
  const step = stepOf(form, button, chosenNode());
  await commit([...shown, step], step.dataset ? 0 : chosenNode());
  if (step.op) heading().focus({ preventScroll: true });
}

// Undoing needs no preview, or steps that no longer apply could not be got rid of.
async function undo(button) {
  const isAll = button.value === "discard", steps = isAll ? [] : shown.slice(0, -1);
  if (isAll && !(await confirmed("Discard all the edits that are not saved?"))) return;
  requireCurrent();
  change({ steps });
  await show(steps, isAll ? 0 : shown.at(-1).node);
  if (button.disabled) heading()?.focus({ preventScroll: true });
}

// Saving the same steps again finds the same job, even if the first answer was lost.
async function save() {
  requireCurrent();
  const saving = stored().saving ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  keep({ saving });
  const { id } = await post(`/api/v1${url}/edit`, { ...bodyOf(shown, base), note: note.value }, { "Idempotency-Key": saving });
  if (stored().saving === saving) keep({ job: id });
  await openSaved(id);
}

async function openSaved(id) {
  const link = Object.assign(saveForm.querySelector("a"), { href: `/jobs/${id}`, hidden: false });
  const forget = (changes) => stored().job === id && change(changes);
  note.readOnly = true;
  try {
    let job;
    while (["queued", "running"].includes((job = await ask(`/api/v1/jobs/${id}`)).state)) await new Promise((done) => setTimeout(done, 300));
    forget(job.state === "succeeded" ? { steps: [], note: "" } : {});
    if (job.state !== "succeeded") throw new Error(job.error?.detail ?? "The job was cancelled, so nothing was saved.");
    shown = stored().steps; // no need to draw them, since the page is about to go
    goTo(`/models/${job.model}/versions/${job.result.version}`);
  } catch (failure) {
    if (failure.status === 404) forget({});
    throw failure;
  } finally {
    link.hidden = true;
    note.readOnly = false;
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

addEventListener("storage", (event) => {
  if (event.key !== key) return;
  note.value = stored().note;
  if (!areSame(shown, stored().steps)) attempt(stepsForm, () => show(stored().steps));
});

note.value = stored().note;
note.oninput = () => change({ note: note.value });
await attempt(stepsForm, () => show(shown, null, effectOf(shown, Number(new URLSearchParams(location.search).get("node")) || 0)));
if (stored().job) attempt(saveForm, () => openSaved(stored().job));
