// A job's page: a file that was misread is read with other options, and the job is sent again with that dataset.
import { submit } from "../common/forms.js";
import { showRefusal } from "../common/messages.js";

// The form comes when the job ends, which may be after the page has loaded.
function offerRemedies() {
  const form = document.getElementById("read-again");
  if (!form) return;
  const again = document.getElementById("send-again");
  form.addEventListener("answered", ({ detail }) => {
    again.elements.dataset.value = detail.id;
    submit(again);
  });
  if (!form.dataset.failure) return;
  showRefusal(form, new Error(form.dataset.failure), () => form.requestSubmit());
  form.prepend(form.querySelector(".error")); // why the job failed comes before the options
  scrollTo(0, 0);
}

offerRemedies();
document.addEventListener("refreshed", offerRemedies);
