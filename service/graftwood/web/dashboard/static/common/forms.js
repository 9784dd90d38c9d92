// Sends forms to the API. The page stays as it is on a refusal, so what was typed is kept.
import { reachScrollers } from "./focus.js";
import { clearRefusal, rewordMessages, showRefusal } from "./messages.js";
import { ask, goTo, pageOf, request } from "./requests.js";

// A box whose text is kept in the form's hidden field `reason`, and so outlasts a refusal.
function reasonBox(reason) {
  const label = Object.assign(document.createElement("label"), { className: "field" });
  const title = Object.assign(document.createElement("span"), { textContent: "Reason, for the history (optional)" });
  const box = Object.assign(document.createElement("textarea"), { rows: 2, value: reason.value });
  box.oninput = () => (reason.value = box.value.trim());
  label.append(title, box);
  return label;
}

export function confirmed(question, reason) {
  const dialog = document.getElementById("confirm"), asked = dialog.querySelector("p");
  asked.textContent = question;
  dialog.querySelector(".field")?.remove();
  if (reason) asked.after(reasonBox(reason));
  dialog.returnValue = "";
  dialog.showModal();
  // `close` comes late, so one that finds the dialog open belongs to the question before.
  return new Promise((resolve) => (dialog.onclose = () => dialog.open || resolve(dialog.returnValue === "yes")));
}

// A field named "dataset" hides the form's own property of that name.
const dataOf = (form) => Reflect.get(HTMLElement.prototype, "dataset", form);

// A refusal that the page makes itself. `{}` in its text stands for the field's label.
const fault = (field, message) => Object.assign(new Error(message), { field });

// A model's or an alias's name. It may be part of the request's address, where a slash would lead elsewhere.
export function nameIn(field, name = field.value.trim()) {
  if (/^[a-z0-9][a-z0-9._-]{0,63}$/.test(name)) return name;
  throw fault(field, "{} takes up to 64 lower-case letters, digits, dots, dashes and underscores, and starts with a letter or a digit.");
}

const listIn = (field) => field.value.split(",").map((each) => each.trim()).filter(Boolean);
const modelsIn = (field) => (field.dataset.type === "list" ? listIn(field) : [field.value]).filter(Boolean).map((name) => nameIn(field, name));

// `data-needs` names a field that must be filled in if this one is.
function valueOf(field) {
  const needed = field.form.elements[field.dataset.needs];
  if (needed && !needed.value) throw fault(needed, `{} is needed too. Fill it in, or empty \`${field.name}\`.`);
  if (field.validity.badInput) throw fault(field, "{} must be a number.");
  if (field.required && !field.value.trim()) throw fault(field, "{} is needed.");
  if (field.valueAsNumber <= field.dataset.above) throw fault(field, `{} must be more than ${field.dataset.above}.`);
  if (field.type === "number") return field.valueAsNumber;
  if (field.dataset.type === "json") return JSON.parse(field.value);
  if (field.dataset.type === "list") return listIn(field);
  return field.type === "file" ? field.files[0] : field.value;
}

// A name such as growth.min_cases is a path in the body. `data-key` adds a step that may hold dots.
// `data-member` joins the list that the field's value names. A chosen option's `data-name` stands in for its field's.
function bodyOf(form) {
  const body = JSON.parse(dataOf(form).body ?? "{}");
  for (const field of form.querySelectorAll("[name]:not(:disabled, [name=csrf_token], [data-type=path], [data-type=local])")) {
    if (field.closest("[data-reading]") && !form.elements.file.value) continue;
    if (field.value === (field.dataset.was ?? "") || (field.type === "checkbox" && !field.checked)) continue;
    const { key, member } = field.dataset, step = member === undefined ? key : field.value;
    const name = field.selectedOptions?.[0]?.dataset.name ?? field.name;
    const steps = [...name.split("."), ...(step === undefined ? [] : [step])];
    const last = steps.pop();
    const holder = steps.reduce((at, step) => (at[step] ??= {}), body);
    const listed = field.type === "checkbox" ? field.value : member;
    const value = listed === undefined ? valueOf(field) : [...(holder[last] ?? []), listed];
    Object.defineProperty(holder, last, { value, enumerable: true, configurable: true, writable: true }); // even __proto__
  }
  return body;
}

function multipart(body) {
  const parts = new FormData();
  for (const [name, value] of Object.entries(body)) parts.append(name, Array.isArray(value) ? JSON.stringify(value) : value);
  return parts;
}

const filled = (template, find) => template.replace(/\{(\w+)\}/g, (_, name) => encodeURIComponent(find(name)));

function requestOf(form, button) {
  const [method, path] = (button?.dataset.api ?? dataOf(form).api).split(" ");
  return { method, body: bodyOf(form), url: filled(path, (name) => nameIn(form.elements[name])) };
}

async function send(form, button) {
  const { method, url, body } = requestOf(form, button), headers = { "X-CSRF-Token": form.elements.csrf_token.value };
  if (dataOf(form).upload && body.file) {
    const { file, ...options } = body;
    const reading = [...form.querySelectorAll("[data-reading] [name]")].map((field) => field.name).filter((name) => name in body);
    for (const name of reading) delete options[name];
    // The version reads the file by its own rules, so a column that has no type by itself is no fault.
    const parts = { file, unreadable: "ignore", ...Object.fromEntries(reading.map((name) => [name, body[name]])), request: JSON.stringify(options) };
    return ask(url, { method, headers, body: multipart(parts) });
  }
  if (form.enctype === "multipart/form-data") return ask(url, { method, headers, body: multipart(body) });
  return ask(url, { method, headers: { ...headers, "Content-Type": "application/json" }, body: JSON.stringify(body) });
}

// Takes the form away from around a secret, so that no second one can be made and take its place.
function showAlone(form, secret) {
  form.replaceChildren(form.querySelector("h2"), secret);
  secret.focus();
}

// Whether the page is now on its way to another.
function show(form, answer) {
  const { into, show: field, then } = dataOf(form);
  if (into) {
    const place = document.getElementById(into);
    // A fragment comes from our own templates, which escape what users wrote.
    if (field) place.textContent = answer[field]; else place.innerHTML = answer;
    place.parentElement.hidden = false;
    if (place.parentElement.matches("[data-once]")) showAlone(form, place.parentElement);
    markStale(place, false);
    rewordMessages(place);
    reachScrollers(place);
    form.dispatchEvent(new CustomEvent("answered", { detail: answer }));
  } else goTo(then && filled(then, (name) => answer[name]));
  return !into;
}

// Says that what `place` shows was the answer to an earlier request.
export function markStale(place, stale = true) {
  place.classList.toggle("stale", stale && place.textContent.trim() !== "");
}

function refuse(form, button, failure) {
  showRefusal(form, failure, () => {
    button?.focus();
    form.requestSubmit(button);
  });
  if (dataOf(form).into) markStale(document.getElementById(dataOf(form).into));
  form.dispatchEvent(new CustomEvent("refused", { detail: failure }));
}

export const outOfDate = () => Object.assign(new Error("Nothing was done: someone has changed this since the page was loaded."), { code: "out_of_date" });

// A page may stay open for hours. What its form was sent by must still be so.
async function requireCurrent(form) {
  const { seen, obstacle } = dataOf(form);
  if (seen && !(await pageOf(await request(location.href))).querySelector(`[data-seen="${seen}"]`)) throw outOfDate();
  if (obstacle) throw new Error(obstacle);
}

// A model that does not exist yet may be named, but its name is more often mistyped.
function doubtAbout(form) {
  const field = form.querySelector("[data-models]");
  if (!field || field.value === field.defaultValue) return "";
  const known = [...field.list.options].map((option) => option.value);
  const unknown = modelsIn(field).find((name) => !known.includes(name));
  return unknown ? `No model is named “${unknown}”, so this has no effect until one is. Go on all the same?` : "";
}

// What to ask before sending, if anything. Nothing is asked about what is sure to be refused.
function questionOf(form, button) {
  requestOf(form, button);
  return !dataOf(form).obstacle && (button?.dataset.confirm ?? (dataOf(form).confirm || doubtAbout(form)));
}

// Sends a form as its button would. Gives the answer, or undefined if it was refused or not sent.
export async function submit(form, button) {
  if (form.ariaBusy) return;
  clearRefusal(form);
  try {
    const question = questionOf(form, button);
    if (question && !(await confirmed(question, form.querySelector("[type=hidden][name=reason]")))) return;
  } catch (failure) {
    return refuse(form, button, failure);
  }
  const label = button?.textContent;
  form.ariaBusy = "true";
  const slow = setTimeout(() => button && (button.textContent = "Working…"), 400);
  let leaving = false;
  try {
    await requireCurrent(form);
    const answer = await send(form, button);
    leaving = show(form, answer);
    return answer;
  } catch (failure) {
    refuse(form, button, failure);
  } finally {
    clearTimeout(slow);
    if (button && button.textContent !== label) button.textContent = label;
    if (!leaving) form.ariaBusy = null; // or a second click could land before the next page does
  }
}

// A form that leads to a page or a download asks first, so that a refusal does not replace this page.
async function follow(form, button) {
  if (form.ariaBusy) return;
  const url = new URL(form.getAttribute("action") ?? "", location.href);
  url.search = new URLSearchParams(new FormData(form, button));
  clearRefusal(form);
  form.ariaBusy = "true";
  try {
    await (await request(url)).body?.cancel();
    const isHere = url.pathname + url.search === location.pathname + location.search;
    goTo(isHere ? null : url);
  } catch (failure) {
    refuse(form, button, failure);
  } finally {
    form.ariaBusy = null;
  }
}

document.addEventListener("submit", (event) => {
  const form = event.target, isPlain = !dataOf(form).api;
  if (event.defaultPrevented || (isPlain && (form.getAttribute("method") ?? "get") !== "get")) return;
  event.preventDefault();
  (isPlain ? follow : submit)(form, event.submitter);
});

// The second click of a double click, which may come after a quick answer to the first.
document.addEventListener("click", (event) => {
  const button = event.target.closest("form[data-api] button");
  if (event.detail > 1 && button?.type === "submit") event.preventDefault();
});

// Reading options are for one file. Those that were set before any was chosen are for the first.
const chosenBefore = new WeakSet();
document.addEventListener("change", ({ target }) => {
  // A file is sent in the dataset's place, and a browser offers no way to take one back.
  if (target.matches("[data-upload] [name=dataset]") && target.value) target.form.elements.file.value = "";
  if (target.name !== "file") return;
  const reading = target.form.querySelector("[data-reading]");
  if (reading && chosenBefore.has(target)) resetReading(reading);
  chosenBefore.add(target);
});

function resetReading(reading) {
  for (const field of reading.querySelectorAll("input, select")) {
    if (field.options) field.selectedIndex = Math.max(0, [...field.options].findIndex((option) => option.defaultSelected));
    else field.value = field.type === "hidden" ? "" : field.defaultValue;
  }
}

// Back may bring a page back just as it was left, or fill its fields in again.
addEventListener("pageshow", (event) => {
  if (!event.persisted && performance.getEntriesByType("navigation")[0]?.type !== "back_forward") return;
  for (const reading of document.querySelectorAll("[data-reading]")) {
    resetReading(reading);
    reading.closest("form").elements.file.value = "";
  }
  for (const form of document.querySelectorAll("form[aria-busy]")) form.ariaBusy = null;
});
