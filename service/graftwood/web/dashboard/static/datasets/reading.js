// The types and reading options under the train form, and the new dataset that they make.
import { submit } from "../common/forms.js";
import { ask } from "../common/requests.js";

export const reading = document.getElementById("reading");
const allTokens = document.getElementById("all-tokens"), name = reading.querySelector("[name=name]");

// An ordered column's list of values, once it is edited, is sent in place of its type.
function gatherOrder(box) {
  const [type, list] = box.closest("td").querySelectorAll("[name=types]");
  const values = box.value.split("\n").map((each) => each.trim()).filter(Boolean);
  box.parentElement.hidden = type.value !== "ordered";
  const isEdited = !box.parentElement.hidden && box.value !== box.defaultValue;
  list.value = isEdited ? JSON.stringify(values.length ? values : "ordered") : "";
}

function gather() {
  const kept = [...reading.querySelectorAll("#tokens :checked")].map((box) => box.value);
  const more = document.getElementById("more-tokens").value.split(",").map((each) => each.trim()).filter(Boolean);
  allTokens.value = JSON.stringify([...new Set([...kept, ...more])]);
  reading.querySelectorAll("[data-order]").forEach(gatherOrder);
  name.value = `${name.dataset.stem} (${name.dataset.number})`;
}

// The changes that were not applied, as text to compare; empty if there are none.
export function changes() {
  gather();
  const fields = reading.querySelectorAll("[name]:not([name=csrf_token], [name=name], [data-type=local])");
  const changed = [...fields].filter((field) => field.value !== (field.dataset.was ?? ""));
  return changed.map((field) => JSON.stringify([field.name, field.dataset.key, field.value])).join();
}

// The id of a dataset that is read with the changes, or undefined if they were refused.
export async function readAgain(button) {
  // Remembered beyond this page, so that the same changes never make two datasets.
  const wanted = `${reading.dataset.api} ${changes()}`, earlier = localStorage.getItem(wanted);
  if (earlier && (await ask(`/api/v1/datasets/${earlier}`).catch(() => null))) return earlier;
  const dataset = await submit(reading, button);
  if (!dataset) return;
  name.dataset.number++;
  localStorage.setItem(wanted, dataset.id);
  return dataset.id;
}

const chosenType = (column) => [...reading.querySelectorAll("[name=types]")].find((each) => each.dataset.key === column).value;
export const isOrdered = (column) => chosenType(column) === "ordered";
export const typeOf = (column) => (isOrdered(column) ? "categorical" : chosenType(column));

allTokens.dataset.was = JSON.stringify([...new Set(JSON.parse(allTokens.dataset.was))]); // as this script spells it
reading.addEventListener("change", gather);
gather();
