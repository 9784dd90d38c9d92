// Ties a version's trees to their panels and tables, its Try it form, its slider and its note.
import { markStale } from "../common/forms.js";
import { ask } from "../common/requests.js";
import { Viewer } from "../viewer/viewer.js";

// On a small screen the heading fills the window, so a tab that is chosen would seem to change nothing.
const tabs = document.getElementById("version-tabs");
tabs.onclick = ({ target }) => (sessionStorage.tab = target.pathname);
if (sessionStorage.tab === location.pathname && tabs.getBoundingClientRect().bottom > 0.7 * innerHeight) tabs.scrollIntoView();
sessionStorage.removeItem("tab");

const viewers = {};
for (const element of document.querySelectorAll(".viewer:not(#steered)")) {
  const { unsteady = "{}", notes = "{}" } = element.parentElement.dataset;
  const viewer = (viewers[element.id] = new Viewer(element, JSON.parse(unsteady), JSON.parse(notes)));
  viewer.ready = viewer.attempt(viewer.start());
}

for (const panel of document.querySelectorAll(".node-panel")) {
  new MutationObserver(() => {
    panel.scrollTop = 0;
    panel.scrollIntoView({ block: "nearest" });
  }).observe(panel, { childList: true });
}

async function showNode(viewer, id) {
  await viewer.ready;
  viewer.element.scrollIntoView({ block: "center" });
  await viewer.select(await viewer.reveal([Number(id)]));
}

document.addEventListener("click", ({ target }) => {
  const viewer = viewers[target.dataset.viewer];
  viewer?.attempt(showNode(viewer, target.dataset.node));
});

const linkedNode = new URLSearchParams(location.search).get("node");
if (linkedNode) viewers.pruned?.attempt(showNode(viewers.pruned, linkedNode));

const trial = document.getElementById("try");
trial?.addEventListener("answered", async () => {
  const answer = document.querySelector("[data-lit]"), viewer = viewers.pruned;
  await viewer.ready;
  const ids = (list) => (list ? list.split(",").map(Number) : []);
  await viewer.attempt(viewer.light(ids(answer.dataset.lit), ids(answer.dataset.gaps)));
  answer.scrollIntoView({ block: "nearest" });
});
trial?.addEventListener("refused", () => viewers.pruned.attempt(viewers.pruned.light([])));

// Once the other person's note has been shown, saving again replaces it knowingly.
const note = document.getElementById("note");
note?.addEventListener("refused", async ({ detail }) => {
  if (detail.code !== "note_changed") return;
  const theirs = (await ask(note.dataset.version)).note ?? "", notice = note.querySelector(".notice");
  notice.querySelector(".note").textContent = theirs || "(empty)";
  notice.hidden = false;
  note.querySelector(".error").textContent = "Someone else changed the note, so yours was not saved.";
  note.dataset.body = JSON.stringify({ note: "", expected: theirs });
});

async function openSlider(place) {
  place.textContent = "Working out the trees…";
  try {
    place.innerHTML = await ask(place.dataset.url);
  } catch (error) {
    const again = Object.assign(document.createElement("button"), { textContent: "Try again", onclick: () => openSlider(place) });
    place.replaceChildren(`${error.message} `, again);
    return;
  }
  const viewer = new Viewer(place.querySelector(".viewer")), range = place.querySelector("[type=range]");
  const stops = JSON.parse(range.dataset.stops);
  const failed = place.querySelector("#preview-failed"), save = place.querySelector(".primary");
  let waiting, wanted;
  async function preview(view) {
    wanted = view;
    const error = await viewer.start(view).then(() => null, (error) => error);
    if (view !== wanted) return;
    markStale(viewer.element, Boolean(error));
    failed.querySelector("span").textContent = error?.message ?? "";
    failed.hidden = !error;
    save.disabled = Boolean(error);
  }
  failed.querySelector("button").onclick = () => { range.focus(); preview(wanted); };
  range.oninput = () => {
    const { text, view, request } = stops[range.value], isOwn = range.value === range.defaultValue;
    range.ariaValueText = place.querySelector("output").textContent = isOwn ? `${text} (this version)` : text;
    place.querySelectorAll(".plot circle").forEach((dot, at) => dot.classList.toggle("chosen", at === range.valueAsNumber));
    range.form.dataset.body = JSON.stringify(request);
    clearTimeout(waiting);
    waiting = setTimeout(preview, 80, view);
  };
  range.oninput();
}

const slider = document.getElementById("slider");
if (slider) {
  slider.querySelector("button").onclick = () => openSlider(slider);
  if ("eager" in slider.dataset) openSlider(slider);
}

const period = document.querySelector("#traffic select");
if (period) {
  const place = document.querySelector("#traffic [data-url]");
  period.onchange = async () => {
    try {
      place.innerHTML = await ask(`${place.dataset.url}?hours=${period.value}`);
      const marked = place.querySelector("[data-marks]");
      if (!marked) return;
      const marks = JSON.parse(marked.dataset.marks), viewer = (viewers.live = new Viewer(marked.firstElementChild, marks));
      await viewer.start();
      await viewer.reveal(Object.keys(marks).slice(0, 8).map(Number));
      viewer.camera.fit();
    } catch (error) {
      place.textContent = error.message;
    }
  };
  period.onchange();
}
