// The upload form's column types: a row for each, and always an empty row for the next.
const group = document.getElementById("column-types"), types = group.querySelector("[type=hidden]");

group.addEventListener("input", () => {
  const rows = [...group.querySelectorAll(".row")];
  const pairs = rows.map((row) => [row.querySelector("input").value.trim(), row.querySelector("select").value]);
  const named = pairs.filter(([name]) => name);
  types.value = named.length ? JSON.stringify(Object.fromEntries(named)) : "";
  if (named.length < rows.length) return;
  const next = rows[0].cloneNode(true);
  next.querySelector("input").value = "";
  rows.at(-1).after(next);
});
