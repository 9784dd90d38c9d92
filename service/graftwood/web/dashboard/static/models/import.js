// Sends a chosen bundle or tree to the API as it is, and opens the version that it becomes.
import { nameIn } from "../common/forms.js";
import { clearRefusal, showRefusal } from "../common/messages.js";
import { ask, goTo } from "../common/requests.js";

const form = document.getElementById("import");

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (form.ariaBusy) return;
  const { file, model, csrf_token: token } = form.elements;
  const headers = { "Content-Type": "application/json", "X-CSRF-Token": token.value };
  clearRefusal(form);
  form.ariaBusy = "true";
  try {
    const path = `/models/${nameIn(model)}/versions`;
    const made = await ask(`/api/v1${path}`, { method: "POST", headers, body: file.files[0] });
    goTo(`${path}/${made.version}`);
  } catch (failure) {
    form.ariaBusy = null;
    showRefusal(form, failure, () => form.requestSubmit());
  }
});
