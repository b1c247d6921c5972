"""Debian's Chromium, which ./dev unpacks with whatever libraries the machine lacks."""

import os
from pathlib import Path

from selenium import webdriver


def start_browser(home):
    folder = Path(os.environ["GPUSLICE_BROWSER"])
    fonts = home / "fonts.conf"
    fonts.write_text(
        f"<fontconfig><dir>{folder}/usr/share/fonts</dir><cachedir>{home}</cachedir>"
        "<alias><family>sans-serif</family><prefer><family>DejaVu Sans</family></prefer></alias></fontconfig>"
    )
    libraries = ["usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu", "usr/lib/x86_64-linux-gnu/pulseaudio"]
    variables = {
        "HOME": str(home),
        "FONTCONFIG_FILE": str(fonts),
        "LD_LIBRARY_PATH": ":".join(str(folder / each) for each in libraries),
    }
    options = webdriver.ChromeOptions()
    options.binary_location = str(folder / "usr/lib/chromium/chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in [
        "headless",
        "disable-gpu",
        "disable-quic",
        "no-first-run",
        "disable-background-networking",
        "disable-component-update",
        "disable-sync",
        "no-proxy-server",
        "disable-dev-shm-usage",
        "window-size=1280,770",
    ]:
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # It does not start as root otherwise.
    return webdriver.Chrome(
        options, webdriver.ChromeService(str(folder / "usr/bin/chromedriver"), env=variables)
    )
