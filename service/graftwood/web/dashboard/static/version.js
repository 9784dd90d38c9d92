// Ties a page's trees to its tables, its Try it form and its slider.
import { ask } from "./forms.js";
import { Viewer } from "./viewer.js";

const viewers = {};
for (const element of document.querySelectorAll(".viewer")) {
  const viewer = (viewers[element.id] = new Viewer(element));
  viewer.ready = viewer.attempt(viewer.start());
}

document.getElementById("print")?.addEventListener("click", () => print());

document.addEventListener("click", async ({ target }) => {
  const viewer = viewers[target.dataset.viewer];
  if (!viewer) return;
  viewer.element.scrollIntoView({ block: "center" });
  viewer.attempt(viewer.reveal([Number(target.dataset.node)]).then((node) => viewer.select(node)));
});

document.getElementById("try")?.addEventListener("answered", async () => {
  const answer = document.querySelector("[data-lit]");
  await viewers.pruned.ready;
  await viewers.pruned.attempt(viewers.pruned.light(answer.dataset.lit.split(",").map(Number)));
  answer.scrollIntoView({ block: "nearest" });
});

async function openSlider(place) {
  place.textContent = "Working out the trees…";
  try {
    place.innerHTML = await ask(place.dataset.url);
  } catch (error) {
    place.textContent = error.message;
    return;
  }
  const viewer = new Viewer(place.querySelector(".viewer")), range = place.querySelector("[type=range]");
  const stops = JSON.parse(range.dataset.stops);
  let waiting;
  range.oninput = () => {
    const { text, view, request } = stops[range.value];
    range.ariaValueText = place.querySelector("output").textContent = text;
    place.querySelectorAll(".plot circle").forEach((dot, at) => dot.classList.toggle("chosen", at === range.valueAsNumber));
    range.form.dataset.body = JSON.stringify(request);
    clearTimeout(waiting);
    waiting = setTimeout(() => viewer.attempt(viewer.start(view)), 80);
  };
  range.oninput();
}

const slider = document.getElementById("slider");
if (slider) {
  slider.querySelector("button").onclick = () => openSlider(slider);
  if ("eager" in slider.dataset) viewers.pruned.ready.then(() => openSlider(slider));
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
