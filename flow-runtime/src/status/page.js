async function refresh() {
  try {
    // A new page would take away what the reader has selected to copy.
    if (!document.hidden && getSelection().isCollapsed) {
      const response = await fetch(location.pathname, { signal: AbortSignal.timeout(5000) });
      if (!response.ok) throw new Error(response.statusText);
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      document.querySelector("main").replaceChildren(...page.querySelector("main").children);
      document.getElementById("lost").hidden = true;
    }
  } catch {
    document.getElementById("lost").hidden = false;
  }
  setTimeout(refresh, 1000);
}
setTimeout(refresh, 1000);
