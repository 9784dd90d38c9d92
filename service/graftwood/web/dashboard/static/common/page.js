// What ordinary pages do: messages, focus, the theme, live jobs and the drop zone.
import { keepFocus, reachScrollers } from "./focus.js";
import "./forms.js"; // It sends every form of the page.
import { rewordMessages } from "./messages.js";
import { ask } from "./requests.js";

rewordMessages(document);
reachScrollers(document);
keepFocus();

const root = document.documentElement;
if (localStorage.theme) root.dataset.theme = localStorage.theme;
document.getElementById("theme").onclick = () => {
  const now = root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  localStorage.theme = root.dataset.theme = now === "dark" ? "light" : "dark";
};

async function watchJobs(bars) {
  for (const bar of bars) {
    const job = await ask(`/api/v1/jobs/${bar.dataset.job}`).catch(() => null);
    if (!job) continue;
    bar.value = job.progress;
    if (job.state !== bar.dataset.state) return location.reload();
  }
  setTimeout(watchJobs, 400 + 100 * bars.length, bars);
}
const bars = document.querySelectorAll("progress[data-job]");
if (bars.length) watchJobs(bars);

for (const zone of document.querySelectorAll(".drop")) {
  const input = zone.querySelector("input");
  zone.ondragover = (event) => { event.preventDefault(); zone.classList.add("over"); };
  zone.ondragleave = () => zone.classList.remove("over");
  zone.ondrop = (event) => {
    event.preventDefault();
    zone.classList.remove("over");
    input.files = event.dataTransfer.files;
    input.form.requestSubmit(input.form.querySelector("button"));
  };
}
