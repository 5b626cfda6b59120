// While any element with an id has data-busy, fetches the page again and patches that element.
// Unchanged elements stay in the document, so they keep focus, selection and scroll position.

const POLL_INTERVAL_MS = 2000;

function patchAttributes(element, source) {
  for (const name of new Set([...element.getAttributeNames(), ...source.getAttributeNames()])) {
    if (name === "open") continue; // set by the user
    const value = source.getAttribute(name);
    if (value === null) element.removeAttribute(name);
    else if (value !== element.getAttribute(name)) element.setAttribute(name, value);
  }
}

// A control is reused only for the same request, so that focus never moves to another action.
function getPatchKey(node) {
  const identity = ["id", "href", "action", "name"].map((name) => node.getAttribute?.(name));
  return [node.nodeName, ...identity].join(" ");
}

function patchNode(node, source) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== source.nodeValue) node.nodeValue = source.nodeValue;
    return;
  }
  patchAttributes(node, source);
  const sourceChildren = [...source.childNodes];
  let remaining = [...node.childNodes];
  for (const sourceChild of sourceChildren) {
    const key = getPatchKey(sourceChild);
    // Text matches only at the current position: skipping to it would discard elements.
    const candidates = sourceChild.nodeType === Node.ELEMENT_NODE ? remaining : remaining.slice(0, 1);
    const index = candidates.findIndex((child) => getPatchKey(child) === key);
    if (index < 0) {
      node.insertBefore(sourceChild, remaining[0] ?? null);
      continue;
    }
    for (const skipped of remaining.slice(0, index)) skipped.remove();
    patchNode(remaining[index], sourceChild);
    remaining = remaining.slice(index + 1);
  }
  for (const child of remaining) child.remove();
}

// Returns the page as it is now, or null if the server failed or sent a login form.
async function fetchPage() {
  try {
    const response = await fetch(location.href, { headers: { "X-Poll": "1" } });
    if (response.redirected || response.status >= 500) return null;
    return new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    return null;
  }
}

async function pollBusyElements() {
  while (document.querySelector("[data-busy]")) {
    await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
    if (document.hidden) continue;
    const page = await fetchPage();
    document.getElementById("poll-error")?.toggleAttribute("hidden", Boolean(page));
    // A layout shift between the press and the release of a button would cancel the click.
    if (!page || document.querySelector(":active")) continue;
    for (const element of document.querySelectorAll("[data-busy]")) {
      const source = page.getElementById(element.id);
      if (source) patchNode(element, source);
      else element.removeAttribute("data-busy");
    }
  }
}

document.addEventListener("DOMContentLoaded", pollBusyElements);
