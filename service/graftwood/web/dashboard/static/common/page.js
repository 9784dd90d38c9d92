// What ordinary pages do: messages, focus, the theme, live jobs and the drop zone.
import { keepFocus, keepingFocus, reachScrollers } from "./focus.js";
import "./forms.js"; // It sends every form of the page.
import { rewordMessages } from "./messages.js";
import { ask, goTo, pageOf } from "./requests.js";

rewordMessages(document);
reachScrollers(document);
keepFocus();

const root = document.documentElement;
if (localStorage.theme) root.dataset.theme = localStorage.theme;
document.getElementById("theme").onclick = () => {
  const now = root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  localStorage.theme = root.dataset.theme = now === "dark" ? "light" : "dark";
};

const touched = new Set(); // the forms that a person has typed in, which a refresh keeps
document.addEventListener("input", ({ target }) => target.form && touched.add(target.form));

// Brings the page up to date in place, so as to interrupt nobody. True if its address leads elsewhere by now.
async function refresh() {
  const response = await fetch(location.href, { redirect: "manual" });
  if (!response.ok) return true;
  const fresh = (await pageOf(response)).querySelector("main");
  if (document.querySelector("dialog[open], form[aria-busy]")) return; // the form must stay for its answer
  keepingFocus(() => {
    for (const form of touched) fresh.querySelector(`form[data-api="${CSS.escape(form.getAttribute("data-api"))}"]`)?.replaceWith(form);
    document.querySelector("main").replaceWith(fresh);
  });
  rewordMessages(fresh);
  reachScrollers(fresh);
  document.dispatchEvent(new Event("refreshed"));
}

async function watchJobs() {
  const bars = document.querySelectorAll("progress[data-job]");
  for (const bar of bars) {
    const job = await ask(`/api/v1/jobs/${bar.dataset.job}`).catch((failure) => failure);
    if (job.status === 401) return; // the person chose not to sign in again
    if (!job.state) continue;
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
    input.dispatchEvent(new Event("change", { bubbles: true }));
    input.form.requestSubmit(input.form.querySelector("button"));
  };
}

// A server never sees an address's fragment, so the way back from signing in must be given it here.
for (const way of location.hash ? document.querySelectorAll("[action^='/sign-in?'], [href^='/sign-in/company?']") : []) {
  const attribute = way.matches("form") ? "action" : "href", url = new URL(way.getAttribute(attribute), location.href);
  url.searchParams.set("next", url.searchParams.get("next").split("#")[0] + location.hash);
  way.setAttribute(attribute, url);
}
