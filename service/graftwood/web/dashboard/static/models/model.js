// Set alias says where the page showed the alias to be, so that it cannot undo another's move.
const form = document.getElementById("set-alias");

form?.addEventListener("submit", () => {
  const alias = form.elements.alias.value.trim(), version = form.elements.version.value;
  const lookUp = (json) => new Map(Object.entries(JSON.parse(json))).get(alias);
  form.dataset.body = JSON.stringify(lookUp(form.dataset.expecting) ?? { expected: null });
  form.dataset.confirm = lookUp(form.dataset.questions)?.[version] ?? `Point ${alias} at version ${version}?`;
});
