"""Headless Chromium, driven through ChromeDriver."""
import base64
import json
import os
import shutil
from pathlib import Path

from . import web
from .util import free_port, wait_until

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--hide-scrollbars"]


class Browser:
    def __init__(self, lab):
        program = shutil.which("chromium")
        assert program and shutil.which("chromedriver"), "install chromium and chromium-driver"
        port = free_port()
        lab.spawn("chromedriver", f"--port={port}").wait_for(lambda: web.listening(port), "listen")
        flags = [*FLAGS, f"--user-data-dir={lab.mkdir('profile')}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        options = {"goog:chromeOptions": {"binary": program, "args": flags}, "goog:loggingPrefs": {"browser": "ALL"}}
        self._url = f"http://127.0.0.1:{port}/session"
        self._url += "/" + self._call("", capabilities={"alwaysMatch": options})["sessionId"]

    def _call(self, path, method="POST", **body):
        response = web.request(self._url + path, method, body=json.dumps(body), timeout=120)
        assert response.status == 200, response
        return response.json()["value"]

    def _devtools(self, command, **params):
        return self._call("/goog/cdp/execute", cmd=command, params=params)

    def open(self, url, width=1100, height=800, dark=False, scripts=True):
        self._call("/url", url="about:blank")
        self.complaints()
        self._devtools("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1,
                       mobile=width < 600)
        self._devtools("Emulation.setEmulatedMedia",
                       features=[{"name": "prefers-color-scheme", "value": "dark" if dark else "light"}])
        self._devtools("Emulation.setScriptExecutionDisabled", value=not scripts)
        self._call("/url", url=url)

    def value(self, expression):
        """Of a JavaScript expression; it works with the page's own scripts off too."""
        reply = self._devtools("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def texts(self, selector):
        """What a reader sees of each element."""
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})]"
                          ".filter(each => each.checkVisibility()).map(each => each.innerText)")

    def wait_text(self, selector, text):
        wait_until(lambda: any(text in each for each in self.texts(selector)), f"{text!r} in {selector}")

    def click(self, selector):
        (element,) = self._call("/element", using="css selector", value=selector).values()
        self._call(f"/element/{element}/click")

    def complaints(self):
        """The console's lines since the last call, policy violations and failed loads among them."""
        return [line["message"] for line in self._call("/se/log", type="browser")]

    def screenshot(self, name):
        """Saves NAME.png if LAB_SCREENSHOTS names a directory."""
        if directory := os.environ.get("LAB_SCREENSHOTS"):
            Path(directory).mkdir(parents=True, exist_ok=True)
            image = self._devtools("Page.captureScreenshot")["data"]
            Path(directory, f"{name}.png").write_bytes(base64.b64decode(image))

    def close(self):
        self._call("", "DELETE")
