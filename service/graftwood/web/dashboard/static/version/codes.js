// The editor of reason codes. It sends those of the features whose boxes were changed.
const form = document.getElementById("reason-codes");
const isFilled = (box) => box.value.trim() !== "";

function codeOf(feature) {
  const [own, missing] = [...feature.querySelectorAll("[data-wording]")].map((pair) => [...pair.querySelectorAll("input")]);
  const wording = ([code, text]) => ({ code: code.value.trim(), text: text.value.trim() });
  const hasMissing = missing.some(isFilled), hasAny = hasMissing || own.some(isFilled);
  for (const box of own) box.required = hasAny;
  for (const box of missing) box.required = hasMissing;
  return hasAny ? { ...wording(own), ...(hasMissing && { missing: wording(missing) }) } : null;
}

function gather() {
  const changes = [...form.querySelectorAll("[data-feature]")].flatMap((feature) => {
    const code = codeOf(feature), isChanged = [...feature.querySelectorAll("input")].some((box) => box.value !== box.defaultValue);
    return isChanged ? [[feature.dataset.feature, code]] : [];
  });
  form.elements.reason_codes.value = JSON.stringify(Object.fromEntries(changes));
  form.querySelector("button.primary").disabled = !changes.length;
}

if (form) {
  form.addEventListener("input", gather);
  form.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), true);
  gather();
}
