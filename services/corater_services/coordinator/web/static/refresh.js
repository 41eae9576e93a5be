// Refreshes the elements that have the attribute data-live, and shows a warning when that fails.
const REFRESH_INTERVAL_MILLISECONDS = 10000;
const TIMEOUT_MILLISECONDS = 20000;
const staleWarning = document.getElementById("stale");

const findFocusable = (element) => [...element.querySelectorAll("a, [tabindex]")];
const findScrollable = (element) => [...element.querySelectorAll(".scroll")];

// Preserves the keyboard focus, and the horizontal scroll offset of each table.
function replaceElement(oldElement, newElement) {
  const focusedElement = findFocusable(oldElement).find((item) => item === document.activeElement);
  const scrollOffsets = findScrollable(oldElement).map((table) => table.scrollLeft);
  oldElement.replaceWith(newElement);
  findScrollable(newElement).forEach((table, index) => {
    table.scrollLeft = scrollOffsets[index] ?? 0;
  });
  if (focusedElement) {
    const hasSameTarget = (item) => item.href === focusedElement.href;
    findFocusable(newElement).find(hasSameTarget)?.focus({ preventScroll: true });
  }
}

async function refreshPage() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS) });
  if (response.redirected) return location.reload(); // the session has ended
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  document.title = page.title;
  for (const oldElement of document.querySelectorAll("[data-live]")) {
    const newElement = page.getElementById(oldElement.id);
    if (!oldElement.isEqualNode(newElement)) replaceElement(oldElement, newElement);
  }
}

async function refreshPeriodically() {
  staleWarning.hidden = await refreshPage().then(
    () => true,
    () => false,
  );
  setTimeout(refreshPeriodically, REFRESH_INTERVAL_MILLISECONDS);
}

setTimeout(refreshPeriodically, REFRESH_INTERVAL_MILLISECONDS);
