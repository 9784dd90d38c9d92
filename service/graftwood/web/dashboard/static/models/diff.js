// The comparison of two versions: their trees, and measuring both on one dataset.
import { clearRefusal, showRefusal } from "../common/messages.js";
import { ask, goTo } from "../common/requests.js";
import { Viewer } from "../viewer/viewer.js";

for (const element of document.querySelectorAll(".viewer")) {
  const viewer = new Viewer(element);
  viewer.attempt(viewer.start());
}

async function evaluate(form, number) {
  let job = await ask(`/api/v1/models/${form.getAttribute("data-model")}/versions/${number}/evaluate`, {
    method: "POST",
    headers: { "X-CSRF-Token": form.getAttribute("data-token"), "Content-Type": "application/json" },
    body: JSON.stringify({ dataset: form.elements.dataset.value }),
  });
  while (["queued", "running"].includes(job.state)) {
    await new Promise((resolve) => setTimeout(resolve, 400));
    job = await ask(`/api/v1/jobs/${job.id}`);
  }
  if (job.state !== "succeeded") throw new Error(`Version ${number} was not measured. ${job.error?.detail ?? "Its job was cancelled."}`);
}

async function measureBoth(form) {
  if (form.ariaBusy) return;
  const status = form.querySelector("[role=status]");
  const numbers = new Set([form.elements.from.value, form.elements.to.value]);
  form.ariaBusy = "true";
  clearRefusal(form);
  status.textContent = "Measuring…";
  try {
    await Promise.all([...numbers].map((number) => evaluate(form, number)));
    goTo(`?${new URLSearchParams(new FormData(form))}`);
  } catch (failure) {
    form.ariaBusy = null;
    status.textContent = "";
    showRefusal(form, failure);
  }
}

const form = document.getElementById("measure");
form?.querySelector("[type=button]").addEventListener("click", () => measureBoth(form));
