// Sends a chosen bundle or tree to the API as it is, and opens the version that it becomes.
import { nameIn } from "../common/forms.js";
import { clearRefusal, showRefusal } from "../common/messages.js";
import { ask, goTo } from "../common/requests.js";

const form = document.getElementById("import");
const OTHER_FILE = /^The body is not JSON|^The tree must be an object|^format must be/;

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
    if (OTHER_FILE.test(failure.message)) {
      Object.assign(failure, { field: file, message: "That file is not a bundle or a tree. On the other server, download the version's bundle under “Use it”." });
    }
    showRefusal(form, failure, () => form.requestSubmit());
  }
});
