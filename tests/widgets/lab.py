"""A real JupyterLab on loopback, and a page on it that is driven as a user would."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

import psutil
from playwright.sync_api import expect, sync_playwright

PATIENCE = 240
"""Seconds. A first run compiles the forest, perhaps on a busy machine."""
LAPTOP = {"width": 1366, "height": 768}


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return value


class Lab:
    def __init__(self, root, info, browser):
        self.root, self.pid, self.browser = root, info["pid"], browser
        self.origin, self.token = f"http://127.0.0.1:{info['port']}", info["token"]

    def kernels(self):
        with build_opener(ProxyHandler({})).open(f"{self.origin}/api/kernels?token={self.token}") as reply:
            return [kernel["id"] for kernel in json.load(reply)]

    def kill(self, kernel):
        """As the system does when memory runs out."""
        (process,) = (p for p in psutil.Process(self.pid).children() if kernel in " ".join(p.cmdline()))
        process.kill()

    def visit(self, path="", viewport=LAPTOP):
        """A new page with a workspace of its own, whose file browser shows `path`."""
        page = self.browser.new_page(viewport=viewport)
        page.set_default_timeout(PATIENCE * 1000)
        user = User(page)
        page.goto(f"{self.origin}/lab/workspaces/w{secrets.token_hex(4)}/tree/{path}?token={self.token}")
        return user


class User:
    def __init__(self, page):
        self.page, self.requests = page, []
        self.bench = page.locator(".rh-frame:visible")
        page.on("request", lambda request: self.requests.append(request.url))

    def launch(self):
        self.page.locator(".jp-LauncherCard:visible", has_text="Cohort Workbench").click()
        self.sees("Add studies")

    def press(self, name):
        self.bench.get_by_role("button", name=name, exact=True).click()

    def tick(self, name):
        box = self.bench.get_by_role("checkbox", name=name, exact=True)
        box.click()
        expect(box).to_be_checked()

    def go(self, step):
        self.bench.get_by_role("button", name=re.compile(f"^{step}: ")).click()
        self.until(self.bench.get_by_role("heading", name=step, exact=True, level=2))

    def field(self, label):
        return self.bench.get_by_label(label, exact=True).filter(visible=True)

    def type(self, label, text):
        self.field(label).fill(text)
        self.field(label).press("Tab")

    def sees(self, text):
        self.until(self.bench.get_by_text(text))

    def until(self, wanted, or_else=".rh-bottom [role=alert] details"):
        """Wait for something to show, but not past a failure that means it never will."""
        wanted, failure = wanted.filter(visible=True), self.bench.locator(or_else)
        wanted.or_(failure).first.wait_for()
        assert failure.all_text_contents() == []

    def finds(self, step, state):
        self.until(self.bench.get_by_role("button", name=f"{step}: {state}"), ".rh-bottom [role=alert]")
        expect(self.bench.get_by_role("progressbar")).to_have_count(0)

    def reload(self):
        self.page.reload()
        self.until(self.bench.get_by_role("navigation"))

    def cancel(self):
        self.press("Cancel")
        self.sees("Cancelled")

    def close(self):
        """Close the tab, discarding any changes, and then the page."""
        tab = self.page.locator("#jp-main-dock-panel .lm-TabBar-tab[data-id^=relate-harmonize]")
        unsaved = self.page.locator(".rh-unsaved").count()
        with self.page.expect_response(
            lambda reply: reply.request.method == "DELETE" and "/api/sessions" in reply.url
        ):
            tab.locator(".lm-TabBar-tabCloseIcon").click()
            if unsaved:
                self.page.get_by_role("button", name="Discard").click()
        self.page.close()

    def run(self, step, verb):
        self.go(step)
        self.press(verb)
        self.finds(step, "done")


@contextmanager
def running_lab(folder):
    """Start JupyterLab with the README's command, on `folder / "root"`, with no settings of the user's."""
    root, runtime = folder / "root", folder / "runtime"
    places = {"JUPYTER_RUNTIME_DIR": runtime, "JUPYTER_CONFIG_DIR": folder / "config"}
    places |= {"JUPYTER_DATA_DIR": folder / "data", "IPYTHONDIR": folder / "ipython"}
    environment = os.environ | {name: str(place) for name, place in places.items()}
    command = [sys.executable, "-m", "relate_harmonize", "example", root, "--no-browser", "--ip=127.0.0.1"]
    expect.set_options(timeout=PATIENCE * 1000)
    with (folder / "server.log").open("w") as log:
        server = subprocess.Popen([*command, "--port=0"], env=environment, cwd=folder, stdout=log, stderr=log)

    def announced():
        assert server.poll() is None, (folder / "server.log").read_text()
        texts = [path.read_text() for path in runtime.glob("jpserver-*.json")]
        return texts and texts[0].endswith("}") and json.loads(texts[0])

    try:
        info = wait_for(announced)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            yield Lab(root, info, browser)
            browser.close()
    finally:
        server.terminate()
        server.wait(PATIENCE)
