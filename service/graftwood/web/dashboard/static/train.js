// Fits the train form to what is wanted: only the fields that apply are shown and sent.
import { ask } from "./forms.js";

const form = document.getElementById("train"), fields = form.elements;
const monotonic = document.getElementById("monotonic"), button = form.querySelector("button.primary");

function pruner() {
  const { value, dataset } = fields["pruning.method"];
  const learner = fields.want.value === "small" ? "compact" : fields.learner.value;
  return value || (JSON.parse(dataset.usual)[learner] ?? dataset.otherwise);
}

function fit() {
  const want = fields.want.value, chosen = [want, fields.goal.value, pruner()];
  for (const part of form.querySelectorAll("[data-when]")) {
    part.hidden = !part.dataset.when.split(" ").every((any) => any.split("|").some((each) => chosen.includes(each)));
  }
  const ignored = [...form.querySelectorAll("[name=ignore]:checked")];
  const notFeatures = [fields.target, fields.weight, ...ignored].map((field) => field.value);
  for (const field of form.querySelectorAll("[data-member]")) field.parentElement.hidden = notFeatures.includes(field.dataset.member);
  for (const field of form.querySelectorAll("[name]")) field.disabled = Boolean(field.closest("[hidden]"));
  fields.max_leaves.placeholder = want === "small" ? fields.max_leaves.dataset.small : "no limit";
  button.textContent = want === "best" ? "Find the best tree" : "Train";
  button.dataset.api = `POST /api/v1/models/{model}/${want === "best" ? "compare" : "train"}`;
}

let listedFor;
async function listClasses() {
  const target = fields.target.value, select = fields["growth.monotonic.class"], error = form.querySelector(".error");
  if (target === listedFor) return;
  select.length = 1;
  listedFor = monotonic.open ? target : undefined;
  if (!monotonic.open) return;
  try {
    const { classes } = await ask(`${monotonic.dataset.url}?${new URLSearchParams({ target })}`);
    if (target !== listedFor) return;
    select.length = 1;
    select.append(...classes.map((name) => new Option(name, name)));
  } catch (failure) {
    error.textContent = failure.message;
    error.hidden = false;
    listedFor = undefined;
  }
}

form.addEventListener("change", fit);
addEventListener("pageshow", fit); // Back restores the choices without a change
fields.target.addEventListener("change", listClasses);
monotonic.addEventListener("toggle", listClasses);
fit();
