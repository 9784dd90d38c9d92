// The steps that a person has taken on the Steer tab, and the request that they add up to.

const all = (form, selector) => [...form.querySelectorAll(selector)];

// Names come as JSON, since an attribute would change their line ends.
function groupsOf(form) {
  const numbered = all(form, "[data-value]").filter((field) => field.value).sort((a, b) => a.value - b.value);
  const groups = Map.groupBy(numbered, (field) => field.valueAsNumber);
  return [...groups.values()].map((fields) => fields.map((field) => JSON.parse(field.dataset.value)));
}

// With nothing filled in, the learner chooses.
function testOf(form) {
  const { threshold } = form.elements, groups = groupsOf(form);
  if (threshold?.value.trim()) return { threshold: threshold.type === "number" ? threshold.valueAsNumber : threshold.value.trim() };
  return groups.length > 1 || all(form, "[data-value]").some((field) => field.value !== field.defaultValue) ? { groups } : {};
}

const EDITS = {
  test: (form, op) => ({ op, ...(op === "split" ? { feature: JSON.parse(form.dataset.feature) } : {}), ...testOf(form) }),
  merge: (form) => ({ children: all(form, ":checked").map((box) => Number(box.value)) }),
  prune: () => ({}),
  graft: ({ elements }) => ({ child: Number(elements.child.value) }),
  grow: ({ elements }) => ({ max_leaves: elements.max_leaves.valueAsNumber }),
  set_class: ({ elements }) => ({ class: elements.class.value }),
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

export function bodyOf(steps) {
  const settings = steps.filter((step) => !step.op).map((step) => (step.dataset ? { test_dataset: undefined, ...step } : step));
  return Object.assign({ edits: steps.filter((step) => step.op) }, ...settings);
}
