// The train form: only the fields that apply are shown and sent, and the file is first read again if need be.
import { submit } from "../common/forms.js";
import { showRefusal } from "../common/messages.js";
import { ask, goTo } from "../common/requests.js";
import { changes, readAgain, reading, typeOf } from "./reading.js";

const form = document.getElementById("train"), fields = form.elements;
const datasetId = JSON.parse(form.dataset.body).dataset;
const monotonic = document.getElementById("monotonic"), button = form.querySelector("button.primary");
const rareNotice = document.getElementById("rare");
let classes = []; // the target's
let rare = []; // the target's rare classes, as {class, share}
let hasChosen = false; // whether the user has said what kind of tree is wanted

const continuous = JSON.parse(document.getElementById("tasks").dataset.continuous);
const isNumeric = () => Boolean(fields.target.value) && typeOf(fields.target.value) === "numeric";
const task = () => (isNumeric() ? fields.kind.value : "classification");
const isRare = () => rare.length > 0 && task() === "classification";

function suggestTask() {
  fields.kind.value = continuous.includes(fields.target.value) ? "regression" : "classification";
}

// To rank a rare class is not yet to answer it, so its rows weigh more unless the user says otherwise.
function balances() {
  const hasOwnRule = fields["class-weights"].value || fields["decision.class"].value;
  return isRare() && !hasOwnRule && fields.want.value !== "classic" && fields.goal.value === "risk";
}

function describeRarity() {
  rareNotice.hidden = !isRare();
  if (!isRare()) return;
  const shares = rare.map((each) => `${(100 * each.share).toPrecision(2)}% of the rows are “${each.class}”`);
  const effect = balances()
    ? "The tree will weigh every class alike, so that it finds them, at the price of some false alarms."
    : "A tree may miss them all and still look accurate. A small tree that ranks by risk finds them.";
  const doubt = isNumeric() && classes.length > 2 ? " If the numbers count events, choose “A count over time” above instead." : "";
  const text = `Only ${shares.join(", and ")}. ${effect}${doubt}`;
  if (rareNotice.textContent !== text) rareNotice.textContent = text;
}

function pruner() {
  const { value, dataset } = fields["pruning.method"];
  const learner = fields.want.value === "small" ? "compact" : fields.learner.value;
  return value || (JSON.parse(dataset.usual)[learner] ?? dataset.otherwise);
}

// Offers each column where its type, as now chosen, suits.
function fitColumns() {
  const suits = (part, column) => part.closest("[data-types]").dataset.types.split(" ").includes(typeOf(column));
  for (const option of form.querySelectorAll("[data-types] option:not([value=''])")) {
    option.hidden = !suits(option, option.value) && !option.selected;
  }
  for (const box of form.querySelectorAll("[name=ignore]")) box.parentElement.hidden = typeOf(box.value) === "ignored";
  const ignored = [...form.querySelectorAll("[name=ignore]:checked, [name=protected]:checked")];
  const notFeatures = [fields.target, fields.weight, ...(task() === "poisson" ? [fields.exposure] : []), ...ignored].map((field) => field.value);
  for (const field of form.querySelectorAll("[data-member]")) {
    const column = field.dataset.member;
    field.parentElement.hidden = notFeatures.includes(column) || ["ignored", "categorical"].includes(typeOf(column));
  }
}

function fit() {
  const ofClasses = task() === "classification";
  if (!ofClasses && fields.want.value === "classic") fields.want.value = "small";
  const want = fields.want.value, chosen = [task(), want, fields.aside.value];
  if (ofClasses) chosen.push(fields.goal.value, pruner());
  if (isNumeric()) chosen.push("numeric-target");
  if (balances()) chosen.push("balance");
  describeRarity();
  for (const part of form.querySelectorAll("[data-when]")) {
    part.hidden = !part.dataset.when.split(" ").every((any) => any.split("|").some((each) => chosen.includes(each)));
  }
  fitColumns();
  document.getElementById("will-reread").hidden = !changes();
  for (const field of form.querySelectorAll("[name]")) field.disabled = Boolean(field.closest("[hidden]"));
  fields.max_leaves.placeholder = want === "small" ? fields.max_leaves.dataset.small : "no limit";
  button.textContent = want === "best" ? "Find the best tree" : "Train";
  button.dataset.api = `POST /api/v1/models/{model}/${want === "best" ? "compare" : "train"}`;
}

function offer(select, names) {
  const chosen = select.value;
  select.length = 1;
  select.append(...names.map((name) => new Option(name, name, false, name === chosen)));
}

const askClasses = (query) => ask(`${monotonic.dataset.url}?${new URLSearchParams(query)}`);

// Recommends the small tree for a rare class. A target that has no classes is refused when it is trained on.
async function recommend() {
  const target = fields.target.value;
  const found = target ? await askClasses({ target, quietly: true }).catch(() => null) : null;
  if (target !== fields.target.value) return;
  ({ classes, rare } = found ?? { classes: [], rare: [] });
  for (const name of ["favourable", "decision.class"]) offer(fields[name], classes);
  if (!hasChosen) fields.want.value = rare.length ? "small" : "classic";
  fit();
}

let listedFor;
async function listClasses() {
  const target = fields.target.value, select = fields["growth.monotonic.class"];
  if (target === listedFor || task() !== "classification") return;
  if (listedFor) select.length = 1;
  listedFor = monotonic.open ? target : undefined;
  if (!monotonic.open) return;
  try {
    const found = await askClasses({ target });
    if (target === listedFor) offer(select, found.classes);
  } catch (failure) {
    showRefusal(form, failure, listClasses);
    listedFor = undefined;
  }
}

const typedFields = () => [...form.querySelectorAll("[name]:not([type=hidden])")];
const isTick = (field) => ["checkbox", "radio"].includes(field.type);
const keyOf = (field) => JSON.stringify([field.name, field.dataset.member, isTick(field) && field.value]);

// What was typed goes along to the new dataset's page.
function handOver(id) {
  const values = typedFields().map((field) => [keyOf(field), isTick(field) ? field.checked : field.value]);
  const open = [...form.querySelectorAll("details")].map((each) => each.open);
  sessionStorage.setItem(`train ${id}`, JSON.stringify({ values, open, hasChosen }));
}

function takeOver() {
  const saved = JSON.parse(sessionStorage.getItem(`train ${datasetId}`));
  if (!saved) return;
  hasChosen = saved.hasChosen;
  const values = new Map(saved.values);
  for (const field of typedFields().filter((each) => values.has(keyOf(each)))) {
    const value = values.get(keyOf(field));
    if (["growth.monotonic.class", "favourable", "decision.class"].includes(field.name) && value) field.add(new Option(value, value));
    if (isTick(field)) field.checked = value;
    else if (!field.options || [...field.options].some((option) => option.value === value)) field.value = value;
  }
  form.querySelectorAll("details").forEach((each, at) => (each.open = saved.open[at]));
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  await recommending;
  if (changes()) button.textContent = "Reading…";
  const dataset = changes() ? await readAgain() : datasetId;
  fit();
  if (!dataset) return;
  form.dataset.body = JSON.stringify({ dataset });
  submit(form, button);
});

reading.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (!changes()) {
    document.getElementById("reading-status").textContent = "Change a type or a reading option first.";
    return;
  }
  const id = await readAgain(event.submitter);
  if (!id) return;
  handOver(id);
  goTo(`/datasets/${id}`);
});

reading.addEventListener("change", fit);
// Whoever sets an option of the classic tree has chosen it too.
form.addEventListener("input", ({ target }) => (hasChosen ||= /^(want|goal|growth\.|pruning)/.test(target.name)));
form.addEventListener("change", fit);
addEventListener("pageshow", fit); // Back restores the choices without a change
fields.target.addEventListener("change", () => {
  suggestTask();
  recommending = recommend();
  listClasses();
});
monotonic.addEventListener("toggle", listClasses);
suggestTask();
takeOver();
hasChosen ||= performance.getEntriesByType("navigation")[0]?.type === "back_forward";
fit();
let recommending = recommend();
