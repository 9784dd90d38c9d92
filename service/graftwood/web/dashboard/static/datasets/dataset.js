// Deleting a dataset asks first, and names what depends on it at that moment.
import { confirmed, outOfDate, submit } from "../common/forms.js";
import { showRefusal } from "../common/messages.js";
import { ask } from "../common/requests.js";

const form = document.getElementById("delete-dataset"), request = form?.dataset.api;

form?.addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    const { question, force } = await ask(form.dataset.question);
    form.dataset.api = force ? `${request}?force=true` : request;
    if (!(await confirmed(question))) return;
    if ((await ask(form.dataset.question)).question !== question) throw outOfDate();
    await submit(form, event.submitter);
  } catch (failure) {
    showRefusal(form, failure, () => form.requestSubmit());
  }
});

document.getElementById("rename").addEventListener("answered", ({ detail }) => {
  document.title = `${detail.name} · Graftwood`;
  document.querySelector("#reading [name=name]").dataset.stem = detail.name.slice(0, 240);
});
