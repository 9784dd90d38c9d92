// Prices the table of cutoffs with the typed costs, and puts the picked one in the form.
const form = document.getElementById("cutoff");
const costs = ["alarm-cost", "miss-cost"].map((id) => document.getElementById(id));
const shown = (cost) => cost.toLocaleString("en", cost && cost < 0.01 ? { maximumSignificantDigits: 3 } : { minimumFractionDigits: 3 });

let suggested = "";

// Typed costs are stored only in the note, so they are offered there until a note is typed.
function suggestNote(text) {
  const note = form.elements.note;
  if (note.value === suggested) note.value = text;
  suggested = text;
}

function price() {
  const table = form.querySelector("table"), rows = [...table.tBodies[0].rows];
  const [alarm, miss] = costs.map((field) => field.valueAsNumber);
  const isTyped = alarm >= 0 && miss >= 0;
  const prices = rows.map(({ dataset: row }) => (isTyped ? (alarm * row.alarms + miss * row.misses) / table.dataset.cases : Number(row.cost)));
  suggestNote(isTyped ? `Chosen where a false alarm costs ${alarm} and a miss ${miss}.` : "");
  const least = Math.min(...prices);
  rows.forEach((row, at) => {
    const cell = row.querySelector(".cost");
    cell.textContent = shown(prices[at]);
    cell.classList.toggle("won", prices[at] === least);
  });
  const cutoff = rows[prices.indexOf(least)].dataset.cutoff;
  const caution = costs.some((field) => field.valueAsNumber < 0) ? "A cost cannot be negative. " : "";
  document.getElementById("cheapest").textContent = `${caution}The cheapest cutoff listed is ${cutoff}, at ${shown(least)} a case.`;
}

if (form) {
  for (const field of costs) field.addEventListener("input", price);
  // Read on submitting, since Back restores the picked row without an event.
  form.addEventListener("submit", () => (form.elements["decision.cutoff"].value = form.querySelector(":checked").value));
  addEventListener("pageshow", price);
  price();
}
