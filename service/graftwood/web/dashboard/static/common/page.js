// What ordinary pages do: messages, focus, the theme, live jobs and the drop zone.
import { keepFocus, reachScrollers, replaceKeepingFocus } from "./focus.js";
import "./forms.js"; // It sends every form of the page.
import { rewordMessages } from "./messages.js";
import { ask, goTo } from "./requests.js";

rewordMessages(document);
reachScrollers(document);
keepFocus();

const root = document.documentElement;
if (localStorage.theme) root.dataset.theme = localStorage.theme;
document.getElementById("theme").onclick = () => {
  const now = root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  localStorage.theme = root.dataset.theme = now === "dark" ? "light" : "dark";
};

// Brings the page up to date in place, so as to interrupt nobody. True if its address leads elsewhere by now.
async function refresh() {
  const response = await fetch(location.href, { redirect: "manual" });
  if (!response.ok) return true;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  if (document.querySelector("dialog[open], form[aria-busy]")) return; // the form must stay for its answer
  replaceKeepingFocus(document.querySelector("main"), fresh);
  rewordMessages(fresh);
  reachScrollers(fresh);
}

async function watchJobs() {
  const bars = document.querySelectorAll("progress[data-job]");
  for (const bar of bars) {
    const job = await ask(`/api/v1/jobs/${bar.dataset.job}`).catch(() => null);
    if (!job) continue;
    bar.value = job.progress;
    if (job.state === bar.dataset.state) continue;
    const leadsElsewhere = await refresh().catch(() => false);
    if (leadsElsewhere) return goTo();
    break;
  }
  if (bars.length) setTimeout(watchJobs, 400 + 100 * bars.length);
}
watchJobs();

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
