// Keeps the notices of every page, and #live if it has one, as the server would render them now, and says so when
// it cannot. A page may have further regions like #live, each with an id and the class "live". One that answers a
// POST names the address to ask in #live's data-source.

const INTERVAL_MS = 2000;
// The controller itself waits 12 s for a silent switch.
const PATIENCE_MS = 15000;

const live = document.getElementById("live");
const regions = document.querySelectorAll("#live, .live");
const unreachable = document.getElementById("unreachable");
const loggedOut = document.getElementById("logged-out");
const probation = document.getElementById("probation");
let answeredAt = new Date();

function ask(address, redirect) {
  return fetch(address, { redirect, signal: AbortSignal.timeout(PATIENCE_MS) });
}

async function parsed(response) {
  if (!response.ok) throw new Error(response.statusText);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// This never leaves the page, which may hold what someone has typed.
async function refreshNotices() {
  const response = await ask(probation.dataset.source, "manual");
  loggedOut.hidden = response.type !== "opaqueredirect";
  if (!loggedOut.hidden) return;
  const page = await parsed(response);
  // Each login has a token of its own.
  const token = page.querySelector("[name=csrf_token]").value;
  for (const field of document.getElementsByName("csrf_token")) field.value = token;
  // How a probation ended is said only once, and has to stay.
  const fresh = page.getElementById(probation.id);
  if (fresh.childElementCount) patch(probation, fresh);
}

async function refreshRegions() {
  const response = await ask(live.dataset.source ?? location.href, "follow");
  if (response.redirected || [403, 404].includes(response.status)) {
    // The login, the right or the subject has gone. Assigning an address with a fragment would only scroll.
    history.replaceState(null, "", response.url);
    location.assign(response.url);
    return;
  }
  const page = await parsed(response);
  for (const region of regions) patchChildren(region, page.getElementById(region.id));
}

// Touches only what differs, so that the focus stays, and a HIT stays selected while it is being copied.
function patch(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeName !== fresh.nodeName || shown.nodeType !== Node.ELEMENT_NODE) {
    shown.replaceWith(fresh);
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    const value = fresh.getAttribute(name);
    if (value === null) shown.removeAttribute(name);
    else if (value !== shown.getAttribute(name)) shown.setAttribute(name, value);
  }
  patchChildren(shown, fresh);
}

function patchChildren(shown, fresh) {
  const before = [...shown.childNodes];
  const after = [...fresh.childNodes];
  before.forEach((child, index) => (after[index] ? patch(child, after[index]) : child.remove()));
  shown.append(...after.slice(before.length));
}

function showStale(isStale) {
  unreachable.querySelector("time").textContent = answeredAt.toLocaleString();
  unreachable.hidden = !isStale;
  for (const region of regions) region.classList.toggle("stale", isStale);
}

document.querySelector("main").addEventListener("submit", (event) => {
  if (loggedOut.hidden) return;
  event.preventDefault();
  loggedOut.querySelector("a").focus();
});

while (true) {
  await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
  if (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  try {
    await refreshNotices();
    if (live) await refreshRegions();
    answeredAt = new Date();
    showStale(false);
  } catch {
    showStale(true);
  }
}
