// The steps that a person has taken on the Steer tab, and the request that they add up to.

const all = (form, selector) => [...form.querySelectorAll(selector)];

// Branches are numbered from 1 on the page, and the numbers need not be in a run.
function groupsOf(fields, missing) {
  const numbers = [...new Set([...fields, missing].map((field) => field.valueAsNumber))].filter(Boolean).sort((a, b) => a - b);
  if (numbers.length < 2) throw new Error("A test needs at least two branches. Give some values another number.");
  // Names come as JSON, since an attribute would change their line ends.
  const valuesOf = (number) => fields.filter((field) => field.valueAsNumber === number).map((field) => JSON.parse(field.dataset.value));
  return { groups: numbers.map(valuesOf), missing_child: missing.value ? numbers.indexOf(missing.valueAsNumber) : null };
}

// With no threshold and no groups, the learner chooses.
function testOf(form) {
  const { threshold, missing } = form.elements;
  if (!threshold) return missing ? groupsOf(all(form, "[data-value]"), missing) : {};
  // As text, since the server reads an amount or a date as the picture prints it.
  return { threshold: threshold.value.trim() || undefined, missing_child: missing.value ? missing.value - 1 : null };
}

const EDITS = {
  test: (form, op) => ({ op, ...(op === "split" ? { feature: JSON.parse(form.dataset.feature) } : {}), ...testOf(form) }),
  merge: (form) => {
    const children = all(form, ":checked").map((box) => Number(box.value));
    if (children.length < 2) throw new Error("Tick at least two branches to merge.");
    return { children };
  },
  prune: () => ({}),
  graft: ({ elements }) => ({ child: Number(elements.child.value) }),
  grow: ({ elements }) => ({ max_leaves: elements.max_leaves.valueAsNumber }),
  set_class: ({ elements }) => ({ class: elements.class.value }),
  set_value: ({ elements }) => ({ value: elements.value.value ? elements.value.valueAsNumber : null }),
  name: ({ elements }) => ({ text: elements.text.value.trim() }),
};

const SETTINGS = {
  likeliest: () => ({ decision: null }),
  cutoff: ({ elements }) => ({ decision: { class: elements.class.value, cutoff: elements.cutoff.valueAsNumber } }),
  costs: (form) => ({ decision: { costs: Object.fromEntries(all(form, "[data-class]").map((field) => [JSON.parse(field.dataset.class), field.valueAsNumber])) } }),
  refit: ({ elements }) => ({ dataset: elements.rows.value, test_dataset: elements.test_rows.value || undefined }),
};

// A step is an edit of a node, or a setting of the whole version.
export function stepOf(form, button, node) {
  const kind = form.dataset.step;
  return kind in SETTINGS ? SETTINGS[kind](form) : { op: kind, node, ...EDITS[kind](form, button.value) };
}

// `base` is what any child of the version must be asked with.
export function bodyOf(steps, base) {
  const settings = steps.filter((step) => !step.op).map((step) => (step.dataset ? { ...step, test_dataset: step.test_dataset ?? base.test_dataset } : step));
  return Object.assign({ ...base, edits: steps.filter((step) => step.op) }, ...settings);
}
