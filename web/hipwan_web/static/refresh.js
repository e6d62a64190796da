// Keeps #live as the server would render it now, and says so when it cannot.

const INTERVAL_MS = 2000;
const PATIENCE_MS = 8000;

const live = document.getElementById("live");
const unreachable = document.getElementById("unreachable");
let answeredAt = new Date();

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.redirected) {
    location.assign(response.url); // The login has ended.
    return;
  }
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  patch(live, page.getElementById("live"));
}

// Touches only what differs, so that a HIT stays selected while it is being copied.
function patch(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  const children = [...fresh.childNodes];
  if (shown.cloneNode().isEqualNode(fresh.cloneNode()) && shown.childNodes.length === children.length) {
    [...shown.childNodes].forEach((child, index) => patch(child, children[index]));
  } else if (shown === live) {
    live.replaceChildren(...children);
  } else {
    shown.replaceWith(fresh);
  }
}

function showStale(isStale) {
  unreachable.querySelector("time").textContent = answeredAt.toLocaleString();
  unreachable.hidden = !isStale;
  live.classList.toggle("stale", isStale);
}

while (live) {
  await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
  try {
    await refresh();
    answeredAt = new Date();
    showStale(false);
  } catch {
    showStale(true);
  }
}
