// Erasing an id loads the page again. The receipt is carried over, and takes the answer's place.
import { submit } from "../common/forms.js";

const form = document.getElementById("erase");
form?.addEventListener("submit", async (event) => {
  event.preventDefault();
  const receipt = await submit(form, event.submitter);
  if (receipt) sessionStorage.erasure = JSON.stringify(receipt);
});

const element = (tag, textContent, more = {}) => Object.assign(document.createElement(tag), { textContent, ...more });
const counted = (number, one, many) => `${number.toLocaleString("en")} ${number === 1 ? one : many}`;
const PAGES = { dataset: "/datasets/", score_file: "/jobs/", replay: "/jobs/" };

function showReceipt({ erased, copies }, id) {
  const place = document.getElementById("receipt"), list = element("ul", "");
  if (erased || copies.length) {
    list.append(element("li", `${counted(erased, "answer", "answers")} in the log${erased ? ", with any outcome" : ""}.`));
    for (const { kind, id, detail } of copies) {
      const item = list.appendChild(element("li", `${detail} `));
      if (PAGES[kind]) item.append(element("a", id, { href: PAGES[kind] + id }));
    }
    place.append(element("h2", `“${id}” is erased`), list, element("p", "Backups, and files that were downloaded, keep their copies.", { className: "muted" }));
  } else {
    place.append(element("h2", "Nothing was erased"), element("p", `Neither the log nor its copies hold “${id}”. An id must match exactly: 007 is not 7, and capitals count.`, { className: "notice" }));
  }
  document.getElementById("entry")?.remove();
  form.hidden = true;
  place.hidden = false;
  history.scrollRestoration = "manual";
  place.focus();
  addEventListener("pagehide", () => (history.scrollRestoration = "auto"));
}

if (form && sessionStorage.erasure) showReceipt(JSON.parse(sessionStorage.erasure), form.dataset.id);
sessionStorage.removeItem("erasure");
