// Asks the server on a page's behalf, leads on to the next page, and deals with a session that has ended or changed.
import { showRefusal } from "./messages.js";

// No event says that a page is staying after all, as it does for a download, so time must tell.
const LEAVING_MS = 10_000;
let leavingUntil = 0;
addEventListener("beforeunload", () => (leavingUntil = performance.now() + LEAVING_MS));
for (const type of ["click", "submit", "pageshow"]) addEventListener(type, () => (leavingUntil = 0), true);

// Goes to `url`, or loads this page again, but gives way to a person who has set off for another.
export function goTo(url) {
  if (performance.now() < leavingUntil) setTimeout(goTo, 200, url);
  else if (url) location.assign(url);
  else location.reload();
}

async function reach(url, options = {}) {
  return fetch(url, { ...options, headers: { Accept: "application/json", ...options.headers } })
    .catch((failure) => { throw failure.name === "AbortError" ? failure : new Error("The server cannot be reached. Try again."); });
}

export const pageOf = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

// Signing in again begins a session whose token this page does not have, and which may be another person's.
async function renewToken() {
  const fresh = await pageOf(await request("/sign-in/done")), token = fresh.querySelector("meta[name=csrf-token]").content;
  document.querySelector(".who")?.replaceWith(fresh.querySelector(".who"));
  for (const field of document.querySelectorAll("[name=csrf_token]:not(dialog *)")) field.value = token;
  return token;
}

// Shows the sign-in form over this page, so that nothing typed or chosen is lost. True once the person is in.
async function signInHere() {
  const dialog = Object.assign(document.createElement("dialog"), { id: "sign-in-again", ariaLabel: "Sign in again" });
  const address = "/sign-in?next=/sign-in/done", otherTab = new BroadcastChannel("signed in");
  const showForm = async (response) => {
    const form = (await pageOf(response)).querySelector("main form");
    form.className = "";
    form.querySelector("h1").outerHTML = "<h2>Your session has ended</h2><p>Sign in again to go on. What you typed is kept.</p>";
    form.querySelector("button").after(" ", Object.assign(document.createElement("button"), { type: "button", textContent: "Not now", onclick: () => dialog.close() }));
    for (const link of form.querySelectorAll("a")) link.target = "_blank"; // the company's provider needs a tab of its own
    dialog.replaceChildren(form);
    form.querySelector("[autofocus]").focus();
  };
  const sendKey = async (form) => {
    const response = await reach(address, { method: "POST", body: new FormData(form), redirect: "manual" });
    if (response.type === "opaqueredirect") dialog.close("in"); else await showForm(response);
  };
  dialog.onsubmit = (event) => {
    event.preventDefault();
    sendKey(event.target).catch((failure) => showRefusal(event.target, failure));
  };
  await showForm(await reach(address));
  document.body.appendChild(dialog).showModal();
  otherTab.onmessage = () => dialog.close("in");
  await new Promise((resolve) => (dialog.onclose = resolve));
  otherTab.close();
  dialog.remove();
  return dialog.returnValue === "in";
}

let signingIn; // shared by all the requests that find the session ended

// The response, if it is a success. A refusal is thrown, with its `status` and `code`.
export async function request(url, options = {}, mayRenew = true) {
  const response = await reach(url, options), { status } = response;
  if (response.ok || (status === 401 && url === "/sign-out")) return response;
  const { code, detail } = await response.json().catch(() => ({}));
  const isBack = status === 401 && (await (signingIn ??= signInHere().finally(() => (signingIn = null))));
  if (isBack || (code === "invalid_csrf_token" && mayRenew)) {
    return request(url, { ...options, headers: { ...options.headers, "X-CSRF-Token": await renewToken() } }, false);
  }
  const message = status === 401 ? "Your session has ended. Try again to sign in." : (detail ?? `The server answered ${status}.`);
  throw Object.assign(new Error(message), { status, code });
}

export async function ask(url, options = {}) {
  const response = await request(url, options), text = await response.text();
  return text && response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : text;
}
