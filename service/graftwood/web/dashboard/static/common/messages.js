// Puts the API's messages in a form's words: an option becomes its field's label, with remedies as buttons.

// What to call an option whose field has no label of its own, or is not on the page.
const NAMES = {
  types: "Column types", ignore: "Columns to leave out", missing: "Missing values", decimal: "Decimal mark",
  unreadable: "Unreadable cells", keep_spellings: "Spellings", names: "Names file", weight: "Row weights",
  decision: "Cutoff", max_leaves: "Most leaves", protected: "Protected columns", "growth.monotonic": "Rates that may only rise or only fall",
};

const PHRASES = [
  [/^In the (body|query|form): /, ""],
  [/^This route needs the role/, "This needs the role"],
  [/ With `force=true` it is deleted all the same\./, ""],
  [/a number from 0 to 1e\+30/, "a number of 0 or more"],
  [/must be like (\S+) or \S+Z,/, "must be a date like $1,"],
  [/\. Name another as `\w+`\.$/, ". Type the name that it has in your table."],
  [/, or null\./, ", or none."],
  [/\b(day|month)_first\b/g, "$1 first"],
  [/, sent as `/, ", chosen as `"],
  [/^`?events`? must have .*/, "Tick at least one thing to be told of."],
  [/To give them a branch, `retest` it with .*/, "To give them a branch, change its test on the Steer tab."],
  [/First `prune`, `graft` or `merge` at that test/, "First prune, graft or merge at that test"],
  [/Use `prune` or `graft`/, "Prune it to a leaf, or graft a branch"],
  [/For fewer, use `merge` or `split`/, "For fewer, merge branches or split afresh"],
  [/or `prune` the node first/, "or prune the node first"],
];

// Advice whose quotes hold an option's value, and not what a user wrote.
const ADVICE = [
  [/train with the algorithm "compact" and max_leaves (\d+)/, "train a small tree of at most $1 leaves"],
  [/For a small one, train a small/, "Train a small"],
  [/use the algorithm "compact"/, "train a small tree"],
  [/with class_weights "balanced"/, "with balanced class weights"],
  [/No dataset has the id '[^']*'\./, "That dataset has been deleted, so choose another."],
  [/The dataset 'ds_[^']*' was deleted/, "Its dataset was deleted"],
];

// The field that a message is about, where it names no option.
const ABOUT = [
  [/^A key's name/, "name"], [/^The id column's name/, "id_column"], [/^An id may/, "id"], [/^No training row would reach/, "threshold"], [/^The file is /, "file"],
  [/^The dataset lacks|^The file has no|^No row has|^Row \d+ \(line/, "dataset"], [/no entry in the time asked for/, "since"],
];

// For each option: what the message must say, the value to set, and the button's words.
const REMEDIES = {
  unreadable: [[/`unreadable` to missing/, "missing", "Read them as missing"]],
  decimal: [[/Set `decimal`/, ".", "Use a decimal point"], [/Set `decimal`/, ",", "Use a decimal comma"]],
  date_order: [[/`date_order` to year_first/, "year_first", "Read the year first"], [/Set `date_order`/, "day_first", "Read the day first"], [/Set `date_order`/, "month_first", "Read the month first"]],
  keep_spellings: [[/Set `keep_spellings`/, "true", "Keep them apart"]],
  header: [[/`header` to none/, "none", "Read it as data"], [/`header` to (\d+)/, "$1", "Use it as the header"]],
  format: [[/`format` (to )?csv/, "csv", "Use CSV"]],
  types: [[/categorical.* in `types`/, "categorical", "Read it as categories"], [/to date in `types`/, "date", "Read it as dates"]],
  ignore: [[/(Put|list) it in `ignore`/, true, "Leave it out"]],
};

// Messages quote what users wrote, and may cut it short. It is never reworded.
const QUOTED = /((?<![\p{L}\p{N}])(?:'(?:[^'\\]|\\.)*?(?:'|…(?=[\s,.:]|$))|"(?:[^"\\]|\\.)*?(?:"|…(?=[\s,.:]|$))|“[^”]*”))/u;
const OPTION = /`([^`]+)`|^[a-z_.]+(?=:| must | is )|\b[a-z]+(?:[._][a-z]+)+\b/g;

const columnOf = (field) => field.dataset.key ?? (field.type === "checkbox" ? field.value : undefined);

// A stored dataset is not read again, so an upload's reading options count only with a file.
const isInUse = (field) => field.type !== "hidden" && !field.disabled && !(field.closest("[data-upload] [data-reading]") && !field.form.elements.file.value);

// Where an option has a field for each column, it is that of the first column which the message names.
function fieldFor(option, scope, quoted) {
  const name = CSS.escape(option);
  const all = (selector) => [...(scope?.querySelectorAll(selector) ?? [])].filter(isInUse);
  const fields = [`[data-option~="${name}"]`, `[name="${name}"]`, `[name$=".${name}"]`, `[name^="${name}."]`].map(all).find((found) => found.length) ?? [];
  const file = scope?.querySelector("[data-upload] [name=file]");
  if (option === "dataset" && file?.value) return file; // it was sent in the dataset's place
  return fieldOfColumn(fields, quoted) ?? fields.find((each) => each.value !== (each.dataset.was ?? "")) ?? fields[0];
}

const fieldOfColumn = (fields, quoted) => quoted.map((name) => fields.find((each) => columnOf(each) === name)).find(Boolean);

function labelOf(option, field) {
  const isOwn = field && columnOf(field) === undefined && !(option in NAMES && field.name !== option);
  const label = isOwn && (field.dataset.called ?? field.closest(".field")?.querySelector("span")?.textContent ?? field.ariaLabel ?? field.closest(".check")?.firstChild.data?.trim());
  if (label || Object.hasOwn(NAMES, option)) return label || NAMES[option];
  if (!/^[a-z_.]+$/.test(option)) return option;
  const words = option.split(".").pop().replaceAll("_", " ");
  return words.charAt(0).toUpperCase() + words.slice(1);
}

// The reworded text, and the field (or undefined) of each option that it names.
function reword(text, scope) {
  if (!fieldFor("types", scope, [])) text = text.replace(/, (list them in `missing`), or set the column to [^.]*/, " or $1");
  if (scope?.elements?.row) text = text.replace(/^Row 1, column (.*?): /, "For $1, ");
  const pieces = ADVICE.reduce((now, advice) => now.replace(...advice), text).split(QUOTED), fields = new Map();
  const quoted = pieces.filter((_, at) => at % 2).map((piece) => piece.slice(1, -1));
  const inWords = (piece) => PHRASES.reduce((now, phrase) => now.replace(...phrase), piece).replace(OPTION, (word, marked) => {
    const option = marked ?? word, field = fieldFor(option, scope, quoted);
    if (!marked && !field) return word;
    fields.set(option, field);
    return `“${labelOf(option, field)}”`;
  });
  return { words: pieces.map((piece, at) => (at % 2 ? piece : inWords(piece))).join(""), fields, quoted };
}

function reveal(field) {
  for (let fold = field.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  field.focus();
}

function setField(field, value) {
  if (field.type === "checkbox") field.checked = true; else field.value = value;
  for (const type of ["input", "change"]) field.dispatchEvent(new Event(type, { bubbles: true }));
  reveal(field);
}

function button(words, onclick) {
  return Object.assign(document.createElement("button"), { type: "button", textContent: words, onclick });
}

const otherSheets = (text) => (text.split(/`sheet` chooses another: |has no sheet .*, only /)[1] ?? "")
  .split(QUOTED).filter((_, at) => at % 2).map((piece) => piece.slice(1, -1));

function remedies(text, { fields, quoted }, form, retry) {
  const buttons = [];
  for (const [option, field] of fields) {
    const canSet = ["types", "ignore"].includes(option) ? field && fieldOfColumn([field], quoted) : field;
    const offered = canSet && Object.hasOwn(REMEDIES, option) ? REMEDIES[option].filter(([says]) => says.test(text)) : [];
    if (field && option === "sheet") offered.push(...otherSheets(text).map((name) => [null, name, `Read the sheet “${name}”`]));
    for (const [says, given, words] of offered) {
      const value = says && given === "$1" ? says.exec(text)[1] : given;
      buttons.push(button(words, () => {
        setField(field, value);
        retry?.();
      }));
    }
    if (field && !offered.length && !form) buttons.push(button(`Go to “${labelOf(option, field)}”`, () => reveal(field)));
  }
  return buttons;
}

function write(place, words, buttons) {
  place.textContent = words;
  if (!buttons.length) return;
  const row = Object.assign(document.createElement("span"), { className: "row remedies" });
  row.append(...buttons);
  place.append(row);
}

// Shows why a form was refused, and goes to the field at fault. A remedy calls `retry`.
// A failure that a page raised itself may bring its `field`, and `remedies` by their buttons' words.
export function showRefusal(form, failure, retry) {
  const place = form.querySelector(".error") ?? form.appendChild(Object.assign(document.createElement("p"), { className: "error", role: "alert" }));
  const scope = form.querySelector("[name=target]") ? document : form; // training also goes by the reading options
  const message = reword(failure.message, scope), buttons = remedies(failure.message, message, form, retry);
  buttons.push(...Object.entries(failure.remedies ?? {}).map((remedy) => button(...remedy)));
  if (["out_of_date", "alias_moved"].includes(failure.code)) buttons.push(button("Show it as it is now", () => location.reload()));
  write(place, failure.field ? message.words.replace("{}", () => `“${labelOf(failure.field.name, failure.field)}”`) : message.words, buttons);
  place.hidden = false;
  const field = failure.field ?? [...message.fields.values()].find(Boolean) ?? fieldAtFault(form, failure.message, message.quoted);
  // In a long form, the message stands by its field, or only one of the two would be in view.
  const beside = form.contains(field ?? null) && field.closest(".fields > .field, details .row:not(form)");
  if (beside) beside.after(place); else if (place.parentElement !== form) form.append(place);
  if (field) {
    field.ariaInvalid = "true";
    reveal(field);
  }
  if (!field || form.contains(field) || buttons.length) place.scrollIntoView({ block: "nearest" });
}

// A message that names no option may still quote what was typed, or the feature that it was typed for.
function fieldAtFault(form, text, quoted) {
  const about = ABOUT.find(([says]) => says.test(text)), named = about && fieldFor(about[1], form, quoted);
  if (named) return named;
  const typed = [...form.querySelectorAll("input:not([type=hidden], [type=checkbox], [type=radio], :disabled)")];
  return fieldOfColumn(typed, quoted) ?? typed.find((each) => each.value && quoted.includes(each.value.trim()));
}

export function clearRefusal(form) {
  const place = form.querySelector(".error");
  if (place) place.hidden = true;
  for (const field of form.querySelectorAll("[aria-invalid]")) field.ariaInvalid = null;
}

// Rewords the warnings and errors that came with a page or a fragment.
export function rewordMessages(root) {
  // They are about reading and training. On other pages, a field of the same name means something else.
  const scope = document.querySelector("[name=target]") && document;
  for (const place of root.querySelectorAll("[data-message], .error:not([hidden])")) {
    if (place.children.length) continue;
    const text = place.textContent.trim(), message = reword(text, scope);
    write(place, message.words, remedies(text, message));
  }
}
