// Asks the server on a page's behalf, leads on to the next page, and deals with a session that has ended or changed.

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

async function reach(url, options) {
  return fetch(url, { ...options, headers: { Accept: "application/json", ...options.headers } })
    .catch((failure) => { throw failure.name === "AbortError" ? failure : new Error("The server cannot be reached. Try again."); });
}

// Signing in again in another tab begins a session whose token this page does not have.
async function renewToken() {
  const page = new DOMParser().parseFromString(await (await reach("/sign-in", {})).text(), "text/html");
  const token = page.querySelector("meta[name=csrf-token]").content;
  for (const field of document.querySelectorAll("[name=csrf_token]")) field.value = token;
  return token;
}

function signInAgain() {
  goTo(`/sign-in?${new URLSearchParams({ next: location.pathname + location.search + location.hash })}`);
  return "Your session has ended. Sign in again.";
}

// The response, if it is a success. A refusal is thrown, with its `status` and `code`.
export async function request(url, options = {}, mayRenew = true) {
  const response = await reach(url, options), { status } = response;
  if (response.ok || (status === 401 && url === "/sign-out")) return response;
  const { code, detail } = await response.json().catch(() => ({}));
  if (code === "invalid_csrf_token" && mayRenew) {
    return request(url, { ...options, headers: { ...options.headers, "X-CSRF-Token": await renewToken() } }, false);
  }
  const message = status === 401 ? signInAgain() : (detail ?? `The server answered ${status}.`);
  throw Object.assign(new Error(message), { status, code });
}

export async function ask(url, options = {}) {
  const response = await request(url, options), text = await response.text();
  return text && response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : text;
}
