// Sending outcomes loads the page again, for its figures. What the server said is carried over.
import { submit } from "../common/forms.js";
import { showRefusal } from "../common/messages.js";

const form = document.querySelector("#outcomes form");
form?.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { file, dataset } = form.elements;
  if (!file.value && !dataset.value) return showRefusal(form, new Error("Choose a file or a dataset."));
  const answer = await submit(form, event.submitter);
  if (answer) sessionStorage.outcomes = JSON.stringify(answer);
});

const paragraph = (textContent, className = "") => Object.assign(document.createElement("p"), { textContent, className });
const count = (number) => number.toLocaleString("en");

function showReceipt({ matched, unmatched, warnings = [] }) {
  const place = document.getElementById("received"), sent = matched + unmatched;
  place.append(paragraph(`${count(matched)} of ${count(sent)} ${sent === 1 ? "outcome" : "outcomes"} matched a logged answer.`, "conclusion"));
  if (unmatched) place.append(paragraph("Any other waits for an answer with its id. If none should be waiting, check the id column."));
  place.append(...warnings.map((text) => paragraph(text, "notice")));
  place.hidden = false;
  history.scrollRestoration = "manual";
  place.focus();
  addEventListener("pagehide", () => (history.scrollRestoration = "auto"));
}

if (sessionStorage.outcomes) showReceipt(JSON.parse(sessionStorage.outcomes));
sessionStorage.removeItem("outcomes");
