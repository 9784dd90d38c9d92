// Keeps the keyboard's place when an action loads a page, and lets it reach whatever scrolls.

const CONTROLS = "a[href], button, input, select, textarea, summary";
const PARTS = "main section, main .card";

const apiOf = (control) => control.closest("form")?.getAttribute("data-api") ?? "";
const nameOf = (control) => control.id || control.getAttribute("href") || control.name || control.ariaLabel || control.className;
const alike = (api, name) => [...document.querySelectorAll(CONTROLS)].filter((each) => apiOf(each) === api && nameOf(each) === name);

function remember() {
  const control = document.activeElement;
  if (!control?.matches(CONTROLS)) return;
  const api = apiOf(control), name = nameOf(control);
  sessionStorage.focus = JSON.stringify({
    api, name, nth: alike(api, name).indexOf(control), path: location.pathname,
    part: [...document.querySelectorAll(PARTS)].indexOf(control.closest(PARTS)),
    isTab: control.matches(".tabs a"), isAction: control.matches("form *"),
  });
}

// The same control if it is still there, or else the heading of the part that it was in.
function placeFor(last) {
  const isHere = last.path === location.pathname;
  const control = (isHere || last.isTab) && alike(last.api, last.name)[last.nth];
  if (control) return control;
  const part = isHere && document.querySelectorAll(PARTS)[last.part];
  return part ? (part.querySelector("h2") ?? part) : document.querySelector("h1");
}

function restore(isReload) {
  const last = JSON.parse(sessionStorage.focus ?? "null");
  sessionStorage.removeItem("focus");
  if (!last || document.activeElement !== document.body || document.querySelector("[autofocus]")) return;
  if (!isReload && (location.hash || !(last.isAction || last.isTab))) return;
  const place = placeFor(last);
  if (!place) return;
  if (!place.matches(`${CONTROLS}, [tabindex]`)) place.tabIndex = -1;
  if (isReload && place.closest("details")) place.closest("details").open = true;
  place.focus({ preventScroll: isReload });
}

export function keepFocus() {
  addEventListener("pagehide", remember);
  restore(performance.getEntriesByType("navigation")[0]?.type === "reload");
}

export function keepingFocus(change) {
  remember();
  change();
  restore(true);
}

const scrollers = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    if (target.scrollWidth > target.clientWidth || target.scrollHeight > target.clientHeight) target.tabIndex = 0;
  }
});

export function reachScrollers(root) {
  for (const each of root.querySelectorAll(".scroll, .tall, pre, table:not(.scroll *)")) scrollers.observe(each);
}
