"""What a reader would see wrong with a page, found in headless Chromium."""

import shutil

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")

AUDIT = """() => {
  const faults = [], box = each => each.getBoundingClientRect();
  document.querySelectorAll("details").forEach(each => { each.open = true; });
  for (const svg of document.querySelectorAll("svg")) {
    const name = svg.parentElement.id, frame = box(svg);
    const labels = [...svg.querySelectorAll("text")].map(each => [each.textContent, box(each)]);
    labels.forEach(([text, a], i) => {
      if (Math.max(frame.left - a.left, a.right - frame.right,
                   frame.top - a.top, a.bottom - frame.bottom) > 1)
        faults.push(`${name}: "${text}" is cut off`);
      for (const [other, b] of labels.slice(i + 1))
        if (Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1 &&
            Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1)
          faults.push(`${name}: "${text}" overlaps "${other}"`);
    });
    for (const panel of svg.querySelectorAll("g.axes")) {
      const data = panel.querySelectorAll("g.line2d [clip-path], g.patch [clip-path]");
      if (![...data].some(each => box(each).width > 2)) faults.push(`${name}: an empty panel`);
    }
  }
  for (const cell of document.querySelectorAll("html, td, th"))
    if (cell.scrollWidth > cell.clientWidth + 1)
      faults.push(`too wide: ${cell.textContent.slice(0, 40)}`);
  return {faults, panels: document.querySelectorAll("g.axes").length,
          text: document.body.textContent,
          tags: [...new Set([...document.querySelectorAll("*")].map(each => each.localName))]};
}"""


def visit(*paths, width=1100):
    """For each file: its `faults`, number of `panels`, `text`, `tags` and other `requests`."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        # Without the page's own policy, so that a request that it would block is seen too.
        context = browser.new_context(
            viewport={"width": width, "height": 900}, offline=True, bypass_csp=True
        )
        return [_audit(context.new_page(), path.resolve().as_uri()) for path in paths]


def _audit(page, address):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    return page.evaluate(AUDIT) | {"requests": [url for url in requests if url != address]}
