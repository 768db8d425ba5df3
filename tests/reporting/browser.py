"""Lays pages out in a headless Chromium, at the size of a phone."""

import html
import json
import os
import re
import shutil
import subprocess

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)
WIDTH, HEIGHT = 390, 844

# A report may run no script, so each lies in a frame of a page that does.
_SCRIPT = """
const texts = page => {
  const walker = page.createTreeWalker(page.body, NodeFilter.SHOW_TEXT), found = [];
  for (let node; node = walker.nextNode(); ) {
    const range = page.createRange();
    range.selectNodeContents(node);
    if (node.data.trim() && node.parentElement.checkVisibility())
      found.push([node, range.getBoundingClientRect()]);
  }
  return found;
};
const spills = ([node, box]) => {
  const room = (node.parentElement.closest("td, th") || node.ownerDocument.body);
  const cell = room.getBoundingClientRect(), page = node.ownerDocument.documentElement;
  return box.left < 0 || box.right > Math.min(page.clientWidth, cell.right + 1);
};
onload = () => {
  const seen = [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => {
    const first = texts(page).filter(([, box]) => box.bottom <= HEIGHT).map(([node]) => node.data);
    page.querySelectorAll("details").forEach(each => each.open = true);
    return {first: first.join(" "), cut: texts(page).filter(spills).map(([node]) => node.data)};
  });
  document.body.textContent = JSON.stringify(seen);
};
"""


def on_a_phone(pages, folder):
    """Return for each page the text of its `first` screen, and any that is `cut` off or spills."""
    frames = "".join(
        f'<iframe width="{WIDTH}" height="{HEIGHT}" scrolling="no" srcdoc="{html.escape(page)}">'
        "</iframe>"
        for page in pages
    )
    script = f"<script>const HEIGHT = {HEIGHT};{_SCRIPT}</script>"
    (file := folder / "frames.html").write_text(f"<meta charset=utf-8>{script}{frames}", "utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [BROWSER, *flags, "--dump-dom", file.as_uri()]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", done.stdout, re.S)[1]))
