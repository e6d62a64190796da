// Keeps #live as the server would render it now, and says so when it cannot.
// A page may have further such regions, each with an id and the class "live". One that answers a POST names
// the address to ask in #live's data-source.

const INTERVAL_MS = 2000;
// The controller itself waits 12 s for a silent switch.
const PATIENCE_MS = 15000;

const live = document.getElementById("live");
const regions = document.querySelectorAll("#live, .live");
const unreachable = document.getElementById("unreachable");
let answeredAt = new Date();

async function refresh() {
  const response = await fetch(live.dataset.source ?? location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.redirected || [403, 404].includes(response.status)) {
    // The login, the right or the subject has gone. Assigning an address with a fragment would only scroll.
    history.replaceState(null, "", response.url);
    location.assign(response.url);
    return;
  }
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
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

while (live) {
  await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
  if (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  try {
    await refresh();
    answeredAt = new Date();
    showStale(false);
  } catch {
    showStale(true);
  }
}
